"""A sample is what one release stored, as one archive. It is never made again.

home/              a home
workspace.db.gz    an archive of its workspace acme/main
bucket/            the objects of s3://sample: a mount's source, an archived workspace, and a fleet
facts.json         what was drawn at random and was shown only then, such as a link's signature
"""

import json
import tarfile
from contextlib import contextmanager
from pathlib import Path

from fleet.bucket import running_bucket

BUCKET = "sample"


def path_of(version):
    return Path(__file__).with_name(f"{version}.tar.xz")


def unpack(version, folder):
    """Returns its facts."""
    with tarfile.open(path_of(version)) as archive:
        archive.extractall(folder, filter="tar")
    return json.loads((folder / "facts.json").read_text())


@contextmanager
def serving_bucket(folder):
    """With the objects that are beneath `folder`. Its name is fixed, since homes store it."""
    with running_bucket() as bucket:
        client = bucket.client
        client.create_bucket(Bucket=BUCKET)
        try:
            for path in filter(Path.is_file, folder.rglob("*")):
                client.put_object(Bucket=BUCKET, Key=str(path.relative_to(folder)), Body=path.read_bytes())
            yield bucket
        finally:  # moto keeps one set of buckets for the whole process
            for key in keys_in(bucket):
                client.delete_object(Bucket=BUCKET, Key=key)


def keys_in(bucket):
    return [each["Key"] for each in bucket.client.list_objects_v2(Bucket=BUCKET).get("Contents", ())]
