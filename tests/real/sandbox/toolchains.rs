//! Real builds, with toolchains and registries that the user has set up.

use std::path::Path;
use std::process::Command;

use super::{contained, inside};
use crate::installed::bin_with;
use crate::support::{Background, Station};

/// Serves `~/registry`, and gives its address.
fn registry(station: &Station) -> (Background, String) {
    let serve = r#"import http.server as h, pathlib
server = h.ThreadingHTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
pathlib.Path("../port").write_text(f"{server.server_port}\n")
server.serve_forever()"#;
    let server = station.background(&format!(
        "mkdir -p ~/registry; cd ~/registry; exec python3 -c '{serve}' 2>/dev/null"
    ));
    (server, format!("http://127.0.0.1:{}", station.await_line("port")))
}

/// Runs the script for `app-1`, and then for another bead once the registry has gone.
fn builds_twice(station: &Station, server: Background, script: &str, offline_script: &str) {
    inside(station, script).exits(0);
    server.end();
    let run = r#"script=$(cat); grid-worktree add app-2 >/dev/null; grid-sandbox app-2 -- sh -ec "$script""#;
    station.feed(run, offline_script).exits(0);
}

#[test]
fn cargo_builds_and_tests_from_a_toolchain_in_the_home_folder() {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let sysroot = Path::new(std::str::from_utf8(&sysroot).unwrap().trim());
    let station = contained("true");
    let programs = station.home.join(".cargo/bin");
    let station = station.path(&programs);
    let (server, url) = registry(&station);
    station.ok(&format!(
        r#"mkdir -p ~/.cargo/bin ~/registry/3/d; ln -s '{}'/bin/* ~/.cargo/bin; cd ~/registry
        cargo new -q --lib --vcs none dep; cd dep; cargo package -q --no-verify; cp target/package/*.crate ../dep.crate; cd ..
        echo '{{"dl":"{url}/{{crate}}.crate"}}' >config.json
        printf '{{"name":"dep","vers":"0.1.0","deps":[],"features":{{}},"cksum":"%s"}}\n' $(sha256sum <dep.crate | cut -c1-64) >3/d/dep
        printf '[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+{url}/"\n' >~/.cargo/config.toml
        echo made-up >~/.cargo/credentials.toml"#,
        sysroot.display()
    ));
    let project = "cargo init -q --lib --vcs none; echo 'dep = \"0.1\"' >>Cargo.toml";
    let guarded = "test ! -e ~/.cargo/credentials.toml; never touch ~/.cargo/bin/x";
    builds_twice(
        &station,
        server,
        &format!("{project}; cargo test -q; {guarded}"),
        &format!("{project}; cargo check -q --offline"),
    );
    station.ok("test ! -e ~/.cargo/registry/src");
}

#[test]
fn npm_installs_and_tests() {
    let node = bin_with("node").join("node").canonicalize().unwrap();
    let station = contained("true").path(node.parent().unwrap());
    let (server, url) = registry(&station);
    station.ok(&format!(
        r#"cd ~/registry; mkdir package; echo '{{"name":"dep","version":"1.0.0"}}' >package/package.json
        echo 'exports.ok = true' >package/index.js; tar czf dep.tgz package
        echo '{{"name":"dep","dist-tags":{{"latest":"1.0.0"}},"versions":{{"1.0.0":{{"name":"dep","version":"1.0.0","dist":{{"tarball":"{url}/dep.tgz"}}}}}}}}' >dep
        printf '%s\n' registry={url} audit=false update-notifier=false >~/.npmrc"#
    ));
    let project = r#"echo '{"scripts":{"test":"node --require dep -e 0"}}' >package.json"#;
    builds_twice(
        &station,
        server,
        &format!("{project}; npm install dep; npm test"),
        &format!("{project}; npm install --offline dep; npm test"),
    );
}

#[test]
fn uv_and_pip_install_into_a_virtualenv() {
    let station = contained("true").path(&bin_with("uv"));
    let (server, url) = registry(&station);
    let station = station.env("UV_DEFAULT_INDEX", &url);
    station.ok(&format!(
        r#"mkdir -p ~/registry/dep/dep-1.dist-info ~/.config/pip; cd ~/registry/dep; echo 'ok = True' >dep.py
        printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' >dep-1.dist-info/METADATA; : >dep-1.dist-info/RECORD
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >dep-1.dist-info/WHEEL
        python3 -m zipfile -c dep-1-py3-none-any.whl dep.py dep-1.dist-info
        printf '[global]\nindex-url = {url}\ndisable-pip-version-check = true\n' >~/.config/pip/pip.conf"#
    ));
    inside(&station, "uv venv -q .venv; uv pip install -q dep; .venv/bin/python -c 'import dep'")
        .exits(0);
    inside(
        &station,
        "python3 -m venv /tmp/v; /tmp/v/bin/pip install -q dep; /tmp/v/bin/python -c 'import dep'",
    )
    .exits(0);
    server.end();
}
