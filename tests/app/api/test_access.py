import stat

import pytest

from benchmarks.servers import free_port
from tests.app.conftest import ADMIN, detail, ok

CLIENT = {"Authorization": "Bearer api-secret"}


def test_every_route_but_the_probes_needs_a_key(local):
    api = local.client(api_key="api-secret")
    paths = ok(api.get("/openapi.json"))["paths"]
    for path in ("/docs", "/healthz", "/readyz"):
        assert api.get(path).status_code == 200
    for path in paths.keys() - {"/healthz", "/readyz"}:
        for method in paths[path]:
            statuses = [
                api.request(method, path, headers=headers).status_code
                for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "api-secret"}, CLIENT, ADMIN)
            ]
            assert statuses[:3] == [401] * 3
            assert (statuses[3] == 403) if path.startswith("/admin") else statuses[3] in (200, 204, 404, 422)
            assert statuses[4] in (200, 202, 204, 404, 422)


def test_with_no_keys_set_admin_needs_the_generated_one_and_web_pages_are_kept_out(local):
    api = local.client(admin_key="")
    key_file = local.folder / "home/admin.key"
    key = key_file.read_text().strip()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert detail(api.post("/admin/retrain"), 401)
    assert detail(api.post("/admin/retrain", headers={"Authorization": "Bearer "}), 401)
    assert local.client(admin_key="").post("/admin/retrain", headers={"Authorization": f"Bearer {key}"}).is_success
    assert api.get("/recommend/a", headers={"Origin": "http://localhost"}).is_success
    assert detail(api.get("/recommend/a", headers={"Host": "rebound.example"}), 403)
    assert detail(api.post("/ratings", json=[], headers={"Origin": "https://elsewhere.example"}), 403)


def test_the_server_refuses_to_leave_loopback_without_both_keys(local):
    assert "TASTEGRAPH_API_KEY" in local.refused("serve", "--host", "0.0.0.0")
    assert "TASTEGRAPH_ADMIN_KEY" in local.refused("serve", "--host", "0.0.0.0", api_key="k", admin_key="")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scale", "5:1"),
        ("scale", "1-5"),
        ("cache_ttl", "-1"),
        ("device", "cuda:99"),
        ("device", "abacus"),
        ("api_key", "admin-secret"),
        ("redis_url", "localhost"),
        ("redis_url", "redis://user:hunter2/x@localhost"),
        ("redis_url", "redis://user:1?hunter2=x@localhost"),
        ("database_url", "postgres://user:a@hunter2@localhost/db"),
        ("database_url", "mysql://user:hunter2@localhost/db"),
        ("database_url", "postgres://user:hunter2@127.0.0.1:{closed}/db"),
    ],
)
def test_a_bad_setting_is_named_without_its_secret(local, name, value):
    message = local.refused("train", **{name: value.format(closed=free_port())})
    assert f"TASTEGRAPH_{name.upper()}" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    "option", ["pool=5", "socket_timeout=soon", "ssl_cert_reqs=none", "protocol=9", "decode_responses=true"]
)
def test_a_redis_option_that_cannot_work_is_refused_by_name(local, option):
    message = local.refused("import", local.file("a,b,3\n"), redis_url=f"redis://:hunter2@localhost?db=1&{option}")
    assert f"TASTEGRAPH_REDIS_URL: the option '{option.partition('=')[0]}'" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    "url",
    [
        "redis://localhost?db=1&socket_timeout=2&health_check_interval=5&client_name=a&protocol=3&max_connections=9",
        "rediss://localhost?ssl_cert_reqs=none&ssl_check_hostname=false",
        "unix:///no/such.sock?db=1&password=a@b",
    ],
)
def test_the_usual_redis_options_are_taken(local, url):
    local.run("import", local.file("a,b,3\n"), redis_url=url)


def test_settings_are_read_from_a_dotenv_file(local):
    local.file("TASTEGRAPH_SCALE=0:100\nUNRELATED=1\n", ".env")
    assert "Scale: 0:100" in local.run("import", local.file("a,b,3\n"))
