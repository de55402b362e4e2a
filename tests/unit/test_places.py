from collections import Counter

from reknit.model.streams import BUCKETS
from reknit.runtime.checkpoints import CHECKPOINTS
from reknit_services.tools import workers


def test_each_bucket_has_one_owner():
    owned = [table for worker in workers.load(workers.names()) for table in worker.tables]
    names = Counter(bucket.name for bucket in (*owned, *BUCKETS, CHECKPOINTS))
    assert [name for name, count in names.items() if count > 1] == []
