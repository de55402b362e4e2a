// An agent made with the Vercel AI SDK and a scripted model. It knows nothing of reknit.
import { NodeSDK } from "@opentelemetry/sdk-node";
import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

const sdk = new NodeSDK();
sdk.start();

const tools = {
  stock: tool({
    inputSchema: z.object({ item: z.string() }),
    execute: async ({ item }) => {
      if (item !== "bolt") throw new Error(`There is no item named ${item}`);
      return { left: 12 };
    },
  }),
  total: tool({
    inputSchema: z.object({ order: z.string() }),
    execute: async ({ order }) => ({})[order].lines.length,
  }),
};

const usage = { inputTokens: { total: 100 }, outputTokens: { total: 10 } };
const step = (unified, ...content) => ({ content, finishReason: { unified }, usage, warnings: [] });
const call = (toolName, input) => ({ type: "tool-call", toolCallId: toolName, toolName, input: JSON.stringify(input) });

for (const number of [1, 2, 3, 4, 5]) {
  const steps = [
    step("tool-calls", call("stock", { item: `nut-${number}` })),
    step("tool-calls", call("stock", { item: "bolt" }), call("total", { order: `A-${number}` })),
    step("stop", { type: "text", text: "Sorry." }),
  ];
  await generateText({
    model: new MockLanguageModelV3({ doGenerate: async () => steps.shift() }),
    tools,
    prompt: "What do I owe?",
    stopWhen: stepCountIs(3),
    experimental_telemetry: { isEnabled: true, metadata: { sessionId: `chat-${number}` } },
  });
}
await sdk.shutdown();
