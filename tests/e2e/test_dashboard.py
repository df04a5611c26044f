"""The operators' page, in a real browser."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from benchmarks.bare import BareCore
from benchmarks.scenarios import nodes, small_pod
from muster.web.dashboard import serve_dashboard
from muster.web.probes import address_of, listen
from tests.support.builders import node, pod
from tests.support.groups import gang
from tests.support.quotas import flavor, queued, tenant

expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=\"document.title='taken'\">"


@pytest.fixture
async def page():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("no Chromium on PATH")
    async with async_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = await playwright.chromium.launch(executable_path=chromium, args=flags)
        page, complaints = await browser.new_page(), []
        page.on("pageerror", complaints.append)
        yield page
        await browser.close()
    assert complaints == []


async def test_the_page_follows_a_running_scheduler(cluster, start_muster, page):
    port = cluster.plane.supervisor.reserve_port()
    await cluster.add(node("n1", 4, gpu=8), flavor(), *tenant("research", 8), queued("charged", "research"))
    muster = await start_muster(arguments=[f"--ui-listen=127.0.0.1:{port}"])
    await cluster.add(pod("low", 3, gpu=2, priority=1, terminationGracePeriodSeconds=0), *gang("train", 2, 4))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    await page.goto(f"http://127.0.0.1:{port}/")
    await expect(page.locator("#totals")).to_contain_text("2 of 8 GPUs used")
    await expect(page.locator("#waiting")).to_contain_text("Insufficient cpu")
    await expect(page.locator("#groups tbody tr")).to_contain_text("WaitingCapacity")
    await expect(page.locator("#quotas tbody tr")).to_contain_text("research")
    await page.hover("#map", position={"x": 3, "y": 3})
    await expect(page.locator("#pointed")).to_contain_text("n1: 2 pods, CPU 4 of 4")

    await cluster.create(pod("urgent", 3, priority=100))
    await expect(page.locator("#disruptions")).to_contain_text("default/low")
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in requests)
    await muster.terminate()
    await expect(page.locator("#status")).to_contain_text("muster does not answer")


async def test_messages_stay_text(sim, page):
    sim.apply(node("n1"), pod("p", annotations={"muster.dev/min-count": MARKUP}), pod(MARKUP, 9))
    sim.settle()
    with listen("127.0.0.1:0") as listener:
        async with serve_dashboard(listener, sim.core):
            await page.goto(f"http://{address_of(listener)}/")
            await expect(page.locator("#waiting")).to_contain_text(MARKUP)
            await page.click("#tab-gated")
            await expect(page.locator("#waiting")).to_contain_text("<img src=x")
            assert await page.locator("img").count() == 0
            assert await page.title() == "muster"


async def test_the_page_stays_small_at_5000_nodes(page):
    core = BareCore([*nodes(5000), *(small_pod(index, cpu=9) for index in range(1000))])
    with listen("127.0.0.1:0") as listener:
        async with serve_dashboard(listener, core.engine):
            await page.goto(f"http://{address_of(listener)}/")
            await expect(page.locator("#totals")).to_contain_text("5,000 nodes")
            await expect(page.locator("#waiting")).to_contain_text("900 more are not shown")
            assert await page.locator("*").count() < 1000
            assert (await page.locator("#map").bounding_box())["height"] < 400
            await page.fill("#filter", "node-0499")
            await expect(page.locator("#totals")).to_contain_text("10 nodes")
