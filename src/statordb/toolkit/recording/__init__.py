"""Records what a boto3 client asks of DynamoDB, for `statordb heat` and `statordb plan`.

record(client, "requests.jsonl")
"""

from statordb.toolkit.recording.recorder import Recorder

record = Recorder

__all__ = ["Recorder", "record"]
