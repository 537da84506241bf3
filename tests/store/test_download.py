"""Downloads against a registry that misbehaves. Each failure gives its error, and loses nothing."""

import asyncio
import json
import os
import resource
import shutil
import tracemalloc
from contextlib import contextmanager

import pytest

from ollaya.store.sources.folder import add_model
from tests.support.registry import Registry, digest, noise
from tests.support.server import free_port
from tests.support.stores import Service, assert_sound, in_loop, names, partial_files, raises, stand_in

LARGE, SMALL = noise(900_001), noise(90_000)  # five ranges; one plain GET
LARGE_PATH = Registry.path_of(LARGE)
both_sizes = pytest.mark.parametrize("blob", [SMALL, LARGE], ids=["small", "large"])


@pytest.fixture
def service(registry, tmp_path):
    """Holds an earlier model, which every test must leave whole."""
    service = Service(tmp_path / "models", registry.url)
    add_model(service.store, "earlier", stand_in(tmp_path))
    registry.add_model("m:1", LARGE)
    yield service
    assert "earlier:latest" in names(service.store)
    assert_sound(service.store)


def ranges(registry):
    asked = (request.headers["Range"].removeprefix("bytes=") for request in registry.seen(LARGE_PATH))
    return sorted(tuple(map(int, span.split("-"))) for span in asked)


def record(service):
    return service.store.blobs.folder / f"sha256-{digest(LARGE)[7:]}-partial.json"


async def begun(service, registry):
    """The lines of a pull whose five ranges have each got some bytes, and wait for the rest."""
    registry.fail(LARGE_PATH, stall_after=1000)
    lines = service.lines("m:1")
    while (await anext(lines)).get("completed") != 5000:
        pass
    return lines


async def assert_resumes(service, registry):
    saved = sum(part["completed"] for part in json.loads(record(service).read_bytes()))
    assert saved > 0 and "m:1" not in names(service.store)
    registry.heal()
    registry.requests.clear()
    await Service(service.store.root, registry.url).pull("m:1")
    asked = set(ranges(registry))  # a request of the stopped pull may arrive late, for a range that had not begun
    assert sum(stop + 1 - start for start, stop in asked) == len(LARGE) - saved
    assert "m:1" in names(service.store) and partial_files(service.store) == []


@in_loop
async def test_a_large_blob_comes_in_equal_ranges_a_few_at_a_time(service, registry):
    registry.fail(LARGE_PATH, stall_after=1000)
    lines = Service(service.store.root, registry.url, parallel=2).lines("m:1")
    while (await anext(lines)).get("completed") != 2000:
        pass
    assert len(ranges(registry)) == 2
    registry.heal()
    assert [line async for line in lines][-1] == {"status": "success"}
    assert ranges(registry) == [(n * 180_000, n * 180_000 + 179_999 + (n == 4)) for n in range(5)]


@both_sizes
@pytest.mark.parametrize("fault", [{"status": 503}, {"status": 429}, {"cut_after": 30_000}, {"cut_after": 0}])
@pytest.mark.parametrize("honours_ranges", [True, False])
@in_loop
async def test_a_passing_fault_is_retried(service, registry, blob, fault, honours_ranges):
    registry.add_model("m:1", blob)
    registry.honours_ranges = honours_ranges
    registry.fail(registry.path_of(blob), times=2, **fault)
    assert (await service.pull("m:1"))[-1] == {"status": "success"}


@in_loop
async def test_a_line_that_keeps_breaking_but_makes_progress_gets_through(service, registry):
    registry.fail(LARGE_PATH, cut_after=40_000)
    await service.pull("m:1")
    assert registry.sent(LARGE_PATH) == len(LARGE)


@pytest.mark.parametrize(("status", "requests"), [(503, 3), (404, 1), (403, 1)])
@in_loop
async def test_only_a_transient_status_is_retried(service, registry, status, requests):
    registry.add_model("m:1", SMALL)
    registry.fail(registry.path_of(SMALL), status=status)
    with raises("REGISTRY_ERROR", f"answered {status}"):
        await service.pull("m:1")
    assert len(registry.seen(registry.path_of(SMALL))) == requests and partial_files(service.store) == []


@in_loop
async def test_a_cut_connection(service, registry):
    registry.fail(LARGE_PATH, cut_after=30_000)
    with raises("REGISTRY_ERROR", "broke"):
        await Service(service.store.root, registry.url, delays=()).pull("m:1")
    await assert_resumes(service, registry)


@in_loop
async def test_a_stalled_registry(service, registry):
    registry.fail(LARGE_PATH, stall_after=30_000)
    with raises("REGISTRY_ERROR", "stopped answering"):
        await Service(service.store.root, registry.url, delays=(), stall=1).pull("m:1")
    await assert_resumes(service, registry)


@in_loop
async def test_a_server_that_stops_halfway(service, registry):
    lines = await begun(service, registry)
    await service.models.close()
    with raises("INTERNAL", "pull again to resume"):
        _ = [line async for line in lines]
    await assert_resumes(service, registry)


@contextmanager
def no_writes_past(offset):
    """The kernel then refuses them, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (offset, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@in_loop
async def test_a_disk_that_fills_and_is_then_freed(service, registry):
    lines = await begun(service, registry)
    with no_writes_past(400_000), raises("STORAGE_ERROR", "free some space"):
        registry.heal()
        _ = [line async for line in lines]
    assert len(ranges(registry)) == 5  # no retry
    await assert_resumes(service, registry)


@in_loop
async def test_too_little_disk_is_refused_before_downloading(service, registry, tmp_path):
    size = shutil.disk_usage(tmp_path).total
    registry.add_model("m:1", more=[registry.layer("weights", LARGE, size=size)])
    with raises("STORAGE_ERROR", rf"{size} bytes are needed and \d+ are free"):
        await service.pull("m:1")
    assert not registry.seen(LARGE_PATH)


@pytest.mark.parametrize("blob", [SMALL, LARGE, b'{"family":"nli","recipe":1}'], ids=["small", "large", "document"])
@in_loop
async def test_a_wrong_digest_drops_the_download(service, registry, blob):
    registry.add_model("m:1", **{"decision" if blob[:2] == b'{"' else "weights": blob})
    registry.files[registry.path_of(blob)] = blob[:-1] + b"!"
    with raises("DIGEST_MISMATCH", digest(blob)):
        await service.pull("m:1")
    assert partial_files(service.store) == [] and "m:1" not in names(service.store)


@both_sizes
@pytest.mark.parametrize("change", [-1, 1])
@pytest.mark.parametrize("no_length", [False, True])
@in_loop
async def test_a_blob_of_another_length_than_its_descriptor(service, registry, blob, change, no_length):
    registry.add_model("m:1", blob)
    registry.files[registry.path_of(blob)] = (blob + b"!")[: len(blob) + change]
    registry.fail(registry.path_of(blob), no_length=no_length)
    with raises("REGISTRY_ERROR"):
        await service.pull("m:1")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        '[{"offset":0,"size":5,"completed":5}]',
        '[{"offset":1,"size":900001,"completed":9}]',
        '[{"offset":0,"size":900001,"completed":900002}]',
    ],
)
@in_loop
async def test_a_progress_file_that_does_not_add_up_starts_over(service, registry, text):
    record(service).write_text(text)
    record(service).with_suffix("").write_bytes(bytes(len(LARGE)))
    await service.pull("m:1")
    assert registry.sent(LARGE_PATH) == len(LARGE)


@in_loop
async def test_resumed_bytes_are_verified_too(service, registry):
    record(service).write_text(json.dumps([{"offset": 0, "size": len(LARGE), "completed": 9}]))
    record(service).with_suffix("").write_bytes(bytes(len(LARGE)))
    with raises("DIGEST_MISMATCH"):
        await service.pull("m:1")
    assert (await service.pull("m:1"))[-1] == {"status": "success"}


@pytest.mark.parametrize(
    "url", ["file:///blob", "ftp://127.0.0.1/blob", "http://[", "http://127.0.0.1:x/", "http://127.0.0.1:99999/"]
)
@in_loop
async def test_a_blob_address_must_be_a_web_address(service, registry, url):
    registry.add_model("m:1", more=[registry.layer("weights", SMALL, urls=[url])])
    with raises("REGISTRY_ERROR"):
        await service.pull("m:1")


@in_loop
async def test_redirects_are_followed_but_not_for_ever(service, registry):
    registry.fail(LARGE_PATH, redirect=LARGE_PATH)
    with raises("REGISTRY_ERROR", "redirects too often"):
        await service.pull("m:1")
    registry.files["/moved"] = LARGE
    registry.fail(LARGE_PATH, redirect="/moved")
    await service.pull("m:1")
    assert registry.sent("/moved") == len(LARGE)


@in_loop
async def test_a_registry_that_is_down_fails_before_the_first_line(service):
    with raises("REGISTRY_ERROR", "could not reach 127.0.0.1"):
        await anext(service.lines(f"http://127.0.0.1:{free_port()}/library/m"))


@in_loop
async def test_downloads_go_through_the_proxy_variable(service, registry, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with Registry() as proxy:
        proxy.files = {registry.url + path: content for path, content in registry.files.items()}
        monkeypatch.setenv("http_proxy", proxy.url)
        await service.pull("m:1")
    assert registry.requests == []


@in_loop
async def test_downloads_go_through_a_socks_proxy(service, registry, monkeypatch):
    ports = []

    async def forward(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def socks5(reader, writer):
        await reader.readexactly(3)  # the greeting, with one method
        writer.write(b"\5\0")
        ports.append(int.from_bytes((await reader.readexactly(10))[8:]))
        far_reader, far_writer = await asyncio.open_connection(*registry.host.split(":"))
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer))

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with await asyncio.start_server(socks5, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        await service.pull("m:1")
    assert {f"127.0.0.1:{port}" for port in ports} == {registry.host}
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
    with raises("REGISTRY_ERROR", "starts with http://, https://, socks5://"):
        await service.pull("m:1")


@in_loop
async def test_memory_does_not_grow_with_the_blob(service, registry):
    await service.pull("m:1")  # so that imports are not counted
    registry.add_model("m:1", bytes(24 << 20))
    one_range = Service(service.store.root, registry.url, part=1 << 30, tick=1)
    tracemalloc.start()
    try:
        await one_range.pull("m:1")
        assert tracemalloc.get_traced_memory()[1] < 6 << 20
    finally:
        tracemalloc.stop()
