"""The live page, in a real browser."""

import asyncio
import re
import shutil
import time

import pytest
from playwright.async_api import async_playwright, expect

from benchmarks import page as large
from benchmarks.bare import BareCore
from muster.model.kinds import NODE
from muster_plugins.quota.usage.records import day_of
from tests.support import showcase
from tests.support.builders import manifest, node, pod
from tests.support.groups import gang
from tests.support.live_page import MARKUP, sender, served
from tests.support.quotas import flavor, queued, tenant
from tests.support.scenarios import run
from tests.support.usage import by

expect.set_options(timeout=60_000)

# What is wider than the screen, or than its own card.
OVERFLOWING = """() => [...document.querySelectorAll("header *, main *")].filter((each) => {
    const card = each.parentElement.closest(".card");
    const room = card?.getBoundingClientRect() ?? { left: 0, right: innerWidth };
    const box = each.getBoundingClientRect();
    return box.width > 0 && (box.left < room.left - 1 || box.right > room.right + 1);
}).map((each) => each.outerHTML.slice(0, 100))"""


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
        page.on(
            "console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text)
        )
        yield page
        await browser.close()
    assert complaints == []


async def follow(page, text, within="main"):
    await page.locator(within).get_by_role("link", name=text, exact=True).first.click()


async def test_the_page_follows_a_running_scheduler(cluster, start_muster, page):
    port = cluster.plane.supervisor.reserve_port()
    await cluster.add(node("n1", 4, gpu=8), flavor(), *tenant("research", 8), queued("charged", "research"))
    yesterday = day_of(time.time(), -1)
    used = {"clusterQueue": "research", "resources": ["cpu"], "users": {"ann": [7 * 3600]}}
    record = {"scheduler": "muster", "days": {yesterday: [used]}}
    await cluster.add(manifest("muster.dev/v1alpha1", "ClusterUsageRecord", f"muster-{yesterday}", **record))
    muster = await start_muster(arguments=[f"--ui-listen=127.0.0.1:{port}"])
    await cluster.add(pod("low", 3, gpu=2, priority=1, terminationGracePeriodSeconds=0), *gang("train", 2, 4))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    await page.goto(f"http://127.0.0.1:{port}/")
    await expect(page.locator("#used")).to_contain_text("2 of 8")
    await follow(page, "research")
    await expect(page.locator("#days")).to_contain_text("7 in 30 days")
    await follow(page, "Jobs", "nav")
    await follow(page, "train")
    await expect(page.locator("#reason")).to_contain_text("Insufficient cpu")
    await expect(page.locator("#history")).to_contain_text("WaitingCapacity")

    await follow(page, "Nodes", "nav")
    await page.click("#map a")
    await expect(page.locator("#pods .lead .first")).to_have_text(["charged", "low"])
    await cluster.create(pod("urgent", 3, priority=100))
    await expect(page.locator("#pods .lead .first")).to_have_text(["charged", "urgent"])
    await follow(page, "Timeline", "nav")
    await expect(page.locator("#preemptions")).to_contain_text("low")
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in requests)
    await muster.terminate()
    await expect(page.locator("#warning")).to_contain_text("muster does not answer")


async def test_an_open_job_stays_fresh_and_old_data_cannot_be_missed(sim, page):
    warning = page.locator("#warning")
    run(sim, node("n1", 99), pod("first", 99), *gang("g", 40))
    async with served(sim.core) as url:
        await page.goto(f"{url}#/jobs/default/PodGroup/g")
        await expect(page.locator("#position")).to_contain_text("1of 1")
        await expect(warning).to_be_hidden()
        await page.locator("h1 span").first.select_text()
        sim.remove("first")
        run(sim)
        await expect(page.locator("#pod-count")).to_contain_text("40 of 40")
        await expect(page.locator("#reason")).to_have_count(0)
        assert await page.evaluate("getSelection().toString()") == "g"

        await page.locator("#pods tr").last.scroll_into_view_if_needed()
        sim.core.set_current(NODE, False)
        await expect(warning).to_contain_text("catching up")
        await expect(warning).to_be_in_viewport()
        await expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
        sim.core.set_current(NODE, True)

        unanswered = asyncio.Queue()
        await page.clock.install()
        await page.route("**/api/status", unanswered.put)
        hung = await unanswered.get()
        await page.clock.fast_forward(7000)
        await expect(warning).to_contain_text(re.compile(r"slow to answer\. What you see is \d+s old"))
        await hung.continue_()
        await expect(warning).to_be_hidden()
        await expect(page.locator("main")).to_have_css("filter", "none")

    await page.unroute_all(behavior="ignoreErrors")
    sim.restart(leading=False)
    sim.settle()
    async with served(sim.core) as url:
        await page.goto(f"{url}#/jobs")
        await expect(warning).to_contain_text("This replica is a standby")
        await expect(page.locator("#jobs")).to_contain_text("Running")


async def test_what_users_write_stays_text_in_the_page_and_in_its_links(sim, page):
    odd = f"{MARKUP} a/b?c=d&e#f%zz"
    run(sim, node("n1"), flavor(), *tenant("a", 1), by(odd, "runs"), pod(odd, 9))
    run(sim, pod("gated", annotations={"muster.dev/min-count": MARKUP}))
    async with served(sim.core) as url:
        await page.goto(f"{url}#/jobs")
        await expect(page.locator("tr", has_text="gated")).to_contain_text("<img src=x")
        await follow(page, odd)
        await expect(page).to_have_title(f"{odd} · muster")
        await page.reload()
        await expect(page.locator("#reason")).to_contain_text("Insufficient cpu")
        await page.goto(f"{url}#/queues/a")
        await follow(page, odd)
        await expect(page.locator("#jobs .lead .first")).to_have_text(["runs"])
        await page.fill("#search", odd)
        await expect(page.locator("h1")).to_have_text(f"Search for “{odd}”")
        await expect(page.locator("#jobs .lead .first")).to_have_text([odd, "runs"])
        assert await page.locator("img").count() == 0
        for address in ("nodes/%zz", "constructor", "jobs/a"):
            await page.goto(f"{url}#/jobs")
            await page.wait_for_selector("#jobs")
            await page.goto(f"{url}#/{address}")
            await expect(page.locator("main")).to_contain_text("There is no such page")


async def test_every_view_fits_a_phone_and_a_desk_in_light_and_dark(sim, page):
    long = "a-job-with-the-longest-name-that-kubernetes-allows".replace("-", "") + "x" * 20
    showcase.afternoon(sim)
    run(sim, showcase.training("speech", long, 99, 8, 1, user="system:serviceaccount:speech:" + "x" * 60))
    views = {
        "": "timeline",
        "jobs?user=" + "x" * 99: "jobs",
        "jobs": "jobs",
        f"jobs/speech/Job/{long}": "reason",
        "jobs/language/Job/pretrain-7b": "pods",
        "queues": "queues",
        "queues/speech": "days",
        "nodes": "map",
        "nodes/gpu-64": "notes",
        "timeline?range=6h": "reservations",
        "timeline?range=30d": "starts",
        "search?q=r": "list",
    }
    async with served(sim.core, sender(sim)) as url:
        for view, part in views.items():
            await page.evaluate("document.querySelector('main')?.replaceChildren()")
            await page.goto(f"{url}#/{view}")
            await page.wait_for_selector(f"#{part}")
            for width in (390, 1024):
                await page.set_viewport_size({"width": width, "height": 800})
                assert (view, width, await page.evaluate(OVERFLOWING)) == (view, width, [])
            assert not re.search(r"NaN|undefined|null|false|\[object", await page.inner_text("body"))

        await page.goto(f"{url}#/nodes")
        full, down = (
            page.locator(f"#map a[title^='{name}']") for name in ("gpu-01: 8 of 8", "gpu-64: NotReady")
        )
        for scheme, text, red in (
            ("light", "26, 32, 51", "224, 64, 63"),
            ("dark", "230, 233, 242", "238, 82, 80"),
        ):
            await page.emulate_media(color_scheme=scheme)
            await expect(page.locator("body")).to_have_css("color", f"rgb({text})")
            await expect(down).to_have_css("background-color", f"rgb({red})")
            await expect(full).not_to_have_css("background-color", f"rgb({red})")


async def test_search_finds_the_last_of_5000_nodes_and_of_a_long_line(page):
    def wanted(each):
        return not each["metadata"]["name"].startswith("runs-")

    no_quota = [flavor(), *tenant("a", 0), *(queued(f"waits-{n}", "a") for n in range(1000))]
    core = BareCore([*filter(wanted, large.cluster(5000, 0, 1)), *no_quota])
    async with served(core.engine) as url:
        await page.goto(url)
        await expect(page.locator("#free")).to_contain_text("5,000 of 5,000")
        assert (await page.locator("#map").bounding_box())["height"] < 600
        await page.keyboard.type("/node-4999")
        await expect(page.locator("#list .lead a")).to_have_text(["node-4999"])
        await follow(page, "Jobs", "nav")
        await expect(page.locator(".pager")).to_contain_text("50 of 1,000")
        await follow(page, "Next")
        await expect(page.locator(".pager")).to_contain_text("100 of 1,000")
        await page.locator("main input").press_sequentially("waits-999", delay=60)
        await expect(page.locator("#jobs .lead .first")).to_have_text(["waits-999"])
        await follow(page, "waits-999")
        await expect(page.locator("#position")).to_contain_text("of 1,000 in a")
        await page.go_back()
        await expect(page.locator("main input")).to_have_value("waits-999")
