"""Which names of arguments, fields, flags and variables announce a secret."""

import re
from functools import lru_cache

from reknit.diagnosis.regex import words

STEMS = words("pass pwd secret token key auth cred cookie sig jwt bearer sess otp cvv cvc mnemonic _pat")
"""Every secret name holds one of these, which makes text without them quick to dismiss."""

_LONGEST = 128
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# Secret wherever they stand in a name, unless a word from _ABOUT follows.
_ANYWHERE = ("password", "passwords", "passwd", "passphrase", "secret", "secrets", "apikey", "credentials")
_ABOUT = words("""
    file files path dir name names id ids arn ref url uri length len min max policy type hint prompt field
    required enabled expiry expires ttl count version manager store provider mode error header stdin source
""")

# Secret at the end of a name.
_LAST = words("""
    pwd passcode token credential creds auth authorization cookie cookies sig jwt bearer otp totp cvv cvc
    mnemonic sessionid jsessionid phpsessid authtoken accesstoken apitoken refreshtoken privatekey secretkey
    accesskey authkey appkey privkey
""")
_SUFFIXES = words("value raw str string b base data pem json prod production live test dev staging old new")

# A word that makes the last word harmless, and a word that makes it secret.
_HARMLESS_AFTER = {
    "token": words("""
        page next prev continuation pagination cursor sync cancel cancellation max min num per first last
        eos bos pad unk sep cls mask stop start end unexpected
    """),
    "auth": words("use no skip require requires needs has with"),
}
_SECRET_AFTER = {
    "key": words("""
        api access private priv signing encryption master license account subscription auth app application
        client session ssh service admin shared consumer deploy role hmac webhook functions openai anthropic
        stripe aws azure gemini google sendgrid adafruit airtable algolia cloudflare cohere confluent datadog
        deepl fastly groq heroku hubspot mailchimp mailgun meraki mistral okta pinecone rapidapi serpapi
        supabase tavily twilio twitter yandex zendesk
    """),
    "keys": words("api access private signing"),
    "pass": words("db database smtp mail email user admin ftp redis mysql pg proxy auth login root"),
    "pat": words("github gh gitlab azure devops"),
    "signature": words("amz goog hub"),
}
_PLAIN_KEYS = words("primary foreign sort partition hash range cache public pub idempotency object gpg s")


def is_secret(name: str) -> bool:
    return len(name) <= _LONGEST and _is_secret(name)


@lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    parts = [part.lower() for part in _WORD.findall(name)]
    if name in ("PWD", "OLDPWD") or not parts or parts[-1] in _ABOUT:
        return parts[-2:] == ["auth", "header"]
    if any(part.endswith(_ANYWHERE) for part in parts):
        return True
    while len(parts) > 1 and parts[-1] in _SUFFIXES:
        parts.pop()
    before, last = ["", *parts][-2:]
    if last in _LAST:
        return before not in _HARMLESS_AFTER.get(last, ())
    if name.isupper() and before and last in ("key", "pass", "pat"):  # an environment variable
        return before not in _PLAIN_KEYS
    return before in _SECRET_AFTER.get(last, ()) or parts == ["pass"]
