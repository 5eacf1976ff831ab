"""A store on S3. Each process finds its own credentials in the usual AWS sources.

Every write is conditional. A writer notes the object's version, checks its lease, and then replaces that
version only, so it cannot overwrite what a newer run wrote in the meantime.
"""

import contextlib
import itertools
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from entrosweep.core.errors import InputError, RunError, import_extra
from entrosweep.store.backend import HOLDER, Fenced, Write

_CONNECTIONS = 16
_ABSENT = ("NoSuchKey", "404")
_CHANGED = ("PreconditionFailed", "ConditionalRequestConflict", *_ABSENT)


@cache
def _client(*_environment: Any) -> Any:
    import_extra("s3fs", "s3", "A store on S3")
    import botocore.config
    import botocore.session

    retries = {"mode": "standard", "max_attempts": 8}
    config = botocore.config.Config(
        retries=retries, connect_timeout=10, max_pool_connections=2 * _CONNECTIONS
    )
    return botocore.session.get_session().create_client("s3", config=config)


class S3Backend:
    def __init__(self, url: str) -> None:
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        if "@" in self._bucket or ":" in self._bucket or "?" in prefix:
            raise InputError(
                "Write a store's address as s3://bucket/path. Credentials go in the usual AWS places."
            )
        self.url = url.rstrip("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        # A client is slow to make, but must not cross a fork or outlive the settings that it was made from.
        self._client = _client(
            os.getpid(), *(item for item in os.environ.items() if item[0].startswith("AWS_"))
        )

    def _call(self, operation: str, tolerated: tuple[str, ...] = (), **arguments: Any) -> Any:
        """The response, or None after one of the tolerated errors."""
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

        try:
            response = getattr(self._client, operation)(Bucket=self._bucket, **arguments)
            return response | {"Body": response["Body"].read()} if "Body" in response else response
        except ClientError as error:
            code = error.response["Error"]["Code"]
            if code in tolerated:
                return None
            kind = (
                InputError if error.response["ResponseMetadata"]["HTTPStatusCode"] in (403, 404) else RunError
            )
            raise kind(
                f"{self.url}: S3 answered {code}. Check the bucket's name and your AWS credentials."
            ) from None
        except (NoCredentialsError, ParamValidationError) as error:
            raise InputError(f"{self.url}: {error}. Check the address and your AWS credentials.") from None
        except BotoCoreError as error:
            raise RunError(f"{self.url}: {error}") from None

    def get(self, key: str) -> bytes | None:
        response = self._call("get_object", _ABSENT, Key=self._prefix + key)
        return bytes(response["Body"]) if response else None

    def get_many(self, keys: Iterable[str]) -> Iterator[bytes | None]:
        remaining = iter(keys)
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            while batch := list(itertools.islice(remaining, 4 * _CONNECTIONS)):
                yield from pool.map(self.get, batch)

    def _list(self, folder: str, **arguments: Any) -> Iterator[str]:
        prefix = self._prefix + (folder and f"{folder}/")
        while True:
            page = self._call("list_objects_v2", Prefix=prefix, **arguments)
            keys = [item["Key"] for item in page.get("Contents", [])]
            keys += [item["Prefix"].rstrip("/") for item in page.get("CommonPrefixes", [])]
            yield from filter(None, (key[len(prefix) :] for key in keys))
            if not page["IsTruncated"]:
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def children(self, folder: str) -> list[str]:
        return list(self._list(folder, Delimiter="/"))

    def create(self, key: str, content: bytes) -> None:
        self._call("put_object", Key=self._prefix + key, Body=content)

    def remove(self, folder: str) -> None:
        names = sorted(self._list(folder), key=lambda name: name != HOLDER)
        for start in range(0, len(names), 1000):
            objects = [{"Key": f"{self._prefix}{folder}/{name}"} for name in names[start : start + 1000]]
            if self._call("delete_objects", Delete={"Objects": objects}).get("Errors"):
                raise RunError(f"{self.url}: S3 would not delete {folder}. Check your AWS permissions.")

    @contextlib.contextmanager
    def writer(self, lease: str, claim: str) -> Iterator[Write]:
        attempt = uuid.uuid4().bytes
        expected = {f"{lease}/{HOLDER}": None, f"{lease}/{claim}": attempt}
        self._check({f"{lease}/{HOLDER}": None})
        self.create(f"{lease}/{claim}", attempt)
        yield partial(self._write, expected)
        self._call("delete_object", Key=f"{self._prefix}{lease}/{claim}")

    def _check(self, expected: Mapping[str, bytes | None]) -> None:
        for key, content in expected.items():
            found = self.get(key)
            if found is None or content not in (None, found):
                raise Fenced

    def _write(self, expected: Mapping[str, bytes | None], contents: Mapping[str, bytes]) -> None:
        def put(key: str, content: bytes) -> None:
            condition = {"IfNoneMatch": "*"}
            while not self._call("put_object", _CHANGED, Key=self._prefix + key, Body=content, **condition):
                head = self._call("head_object", _ABSENT, Key=self._prefix + key)
                condition = {"IfMatch": head["ETag"]} if head else {"IfNoneMatch": "*"}
                self._check(expected)

        self._check(expected)
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(put, contents, contents.values()))

    def free_bytes(self) -> int | None:
        return None
