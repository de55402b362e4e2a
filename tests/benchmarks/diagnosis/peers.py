"""What reknit's diagnosis is compared with."""

import re
from collections import defaultdict

from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig

TRANSIENT = (
    "timeout|timed out|dns|connection reset|429|rate limit|50[234]|"
    "out of memory|disk full|quota|sigterm|sigkill"
)
DETERMINISTIC = (
    "typeerror|keyerror|indexerror|valueerror|validation|schema|import|module|assertion|permission"
)
VOLATILE = r"line \d+|0x[0-9a-f]+|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S*"


def count_keywords(error_type, error_message, traceback, exit_code):
    """The class with more of its keywords in the text; a tie is deterministic."""
    text = f"{error_type} {error_message} {traceback}".lower()
    passing, lasting = (len(set(re.findall(words, text))) for words in (TRANSIENT, DETERMINISTIC))
    return "transient" if passing > lasting else "deterministic"


def strip_and_hash(skill, error_type, error_message, traceback):
    """All the text, less line numbers, addresses and timestamps."""
    return re.sub(VOLATILE, "", f"{skill} {error_type} {error_message} {traceback}")


def drain():
    """Drain3 with its defaults, and one miner for each skill."""
    miners = defaultdict(lambda: TemplateMiner(config=TemplateMinerConfig()))

    def cluster(skill, error_type, error_message, traceback):
        return miners[skill].add_log_message(f"{error_type}: {error_message}")["cluster_id"]

    return cluster
