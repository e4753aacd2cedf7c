//! Tools that are installed somewhere. `scripts/test-install.sh` tests the ways to get them there.

mod siblings;
mod upgrade;

use crate::support::Station;

/// Defines `bare`, which runs a command with the environment that cron gives.
const BARE: &str =
    r#"bare() { env -i HOME="$HOME" PATH="$(dirname "$(command -v git)"):/usr/bin:/bin" "$@"; }"#;
const INSTALL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install.sh");

/// Lays out the tools as an archive has them in `~/tree`, and installs that in `~/my prefix`.
fn installed(station: Station) -> Station {
    let bin = station.home.join("my prefix/bin");
    station.ok(&format!(
        r#"mkdir -p ~/tree/bin ~/tree/share; cd "$(dirname "$(command -v grid)")"; cp {} ~/tree/bin
        '{INSTALL}' --from ~/tree ~/'my prefix'"#,
        grid_sys::program::TOOLS.join(" ")
    ));
    station.env("BIN", bin.to_str().unwrap())
}

#[test]
fn an_install_that_fails_half_way_changes_nothing() {
    let station = Station::plain();
    station.ok("mkdir -p ~/tree/bin ~/tree/share/doc ~/prefix/bin; echo new >~/tree/bin/grid
        touch ~/tree/share/doc/page ~/prefix/share; echo old >~/prefix/bin/grid");
    station.sh(&format!("'{INSTALL}' --from ~/tree ~/prefix")).says("prefix/share").exits(1);
    assert_eq!(station.ok("cd ~/prefix/bin; ls -A; cat grid").text(), "grid\nold");
    station.sh(&format!("'{INSTALL}' --from ~ ~/prefix")).exits(2).says("no bin/grid");
    station.sh(&format!("'{INSTALL}' --remove")).exits(2).says("usage");
}
