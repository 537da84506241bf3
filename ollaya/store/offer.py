"""What the catalog or a registry has under a name: everything short of the large blobs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import urljoin

from ollaya.decisions.errors import OllayaError
from ollaya.store import catalog
from ollaya.store.blobs import digest_of
from ollaya.store.documents import InvalidDocumentError, decode
from ollaya.store.files import storage_errors
from ollaya.store.local import Store
from ollaya.store.manifest import Contents, Layer, Manifest
from ollaya.store.model import Description, describe
from ollaya.store.names import Name
from ollaya.store.partial import mismatch
from ollaya.store.remote import Remote, RemoteError
from ollaya.store.threads import off_loop


@dataclass(frozen=True, slots=True)
class Offer:
    name: Name
    manifest: Manifest
    contents: Contents  # the documents that we have so far
    manifest_url: str = ""

    def url(self, layer: Layer) -> str:
        if not layer.urls:
            return f"{self.name.repository_url}/blobs/{layer.digest}"
        try:
            return urljoin(self.manifest_url, layer.urls[0])
        except ValueError:
            raise RemoteError(f"the address of {layer.digest} is not valid") from None

    async def read(self, store: Store, remote: Remote) -> Description:
        """Fetch the documents that the store lacks, and refuse a model that cannot run here."""
        with storage_errors(f'read model "{self.name}"'):
            self.contents.update(await off_loop(store.blobs.read_all, self.manifest.documents))
        for layer in self.manifest.documents:
            if layer.digest not in self.contents:
                self.contents[layer.digest] = await self._fetch(remote, layer)
        with _from_registry(self.name):
            fields = await off_loop(describe, self.manifest, self.contents, self.name, store.registry)
        description = Description(**fields)
        description.check_supported()
        return description

    async def _fetch(self, remote: Remote, layer: Layer) -> bytes:
        data = (await remote.retrying(partial(remote.fetch, self.url(layer), layer.size))).data
        if len(data) != layer.size:
            raise RemoteError(f"{layer.digest} is not the {layer.size} bytes that it should be")
        if await off_loop(digest_of, data) != layer.digest:
            raise mismatch(layer.digest)
        return data


async def find(name: Name, store: Store, remote: Remote) -> Offer:
    entry = None if store.registry else await off_loop(catalog.lookup, name)
    with _from_registry(name):
        return await (_from_catalog(name, entry, remote) if entry else _from_manifest(name, remote))


async def _from_catalog(name: Name, entry: catalog.Entry, remote: Remote) -> Offer:
    config = None
    if entry.config_url:
        fetched = await remote.retrying(partial(remote.fetch, entry.config_url))
        config = await off_loop(decode, "checkpoint config", fetched.data)
    return Offer(name, *await off_loop(entry.manifest, config))


async def _from_manifest(name: Name, remote: Remote) -> Offer:
    url = f"{name.repository_url}/manifests/{name.tag}"
    try:
        fetched = await remote.retrying(partial(remote.fetch, url))
    except RemoteError as error:
        if error.http_status == 404:
            raise OllayaError("MODEL_NOT_FOUND", f'model "{name}" not found in registry {name.host}') from None
        raise RemoteError(f'could not fetch the manifest of "{name}": {error.message}') from error
    return Offer(name, await off_loop(Manifest.parse, fetched.data), Contents(), fetched.url)


@contextmanager
def _from_registry(name: Name) -> Iterator[None]:
    try:
        yield
    except InvalidDocumentError as problem:
        raise RemoteError(f'model "{name}" is not valid as {name.host} serves it: {problem}') from None
