//! The terminal, and reading a transcript on it.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use crate::support::{Station, answer, eventually, with_transcript};

#[test]
fn a_transcript_is_followed_folded_searched_and_read_further_back() {
    let (station, mut file) = with_transcript(300, "");
    let console = station.pty("grid-console", "\n");
    console.sees("answer 299.").sees("exited, succeeded");
    let call = json!({ "type": "tool_use", "id": "t", "name": "Write", "input": { "file_path": "/a", "content": "hidden words" } });
    file.write_all(answer(300, call).as_bytes()).unwrap();
    console
        .sees("▸ Write /a")
        .loses("hidden words")
        .press("/HIDDEN\r")
        .sees("content: hidden words");
    console.press("/answer 50.\r").sees("Nothing was found in what is loaded");
    console
        .press("\x1b[H")
        .sees("↑ loads older")
        .sees("answer 101.")
        .press("\x1b[A")
        .loses("↑ loads older")
        .sees("answer 101.");
    console.press("/answer 50.\r").sees("answer 51.");
}

#[test]
fn text_that_comes_byte_by_byte_is_drawn_as_if_it_had_come_whole() {
    let text = "# Tïtle\n\n**bo\nld** 漢字 `co de` &#27;[31m\n\n```\n\x1b]0;x\x07 a\n```\n- end\n";
    let screens = [1, 1000].map(|size| {
        let station = Station::plain().agent("exec cat ~/pipe");
        station.ok("mkfifo ~/pipe; grid-spawn start app-1");
        let (console, mut pipe) = (
            station.pty("grid-console", "\n"),
            std::fs::File::create(station.home.join("pipe")).unwrap(),
        );
        console.sees("1 Transcript");
        let mut written = 0;
        for chunk in text.as_bytes().chunks(size) {
            written += pipe.write(chunk).unwrap();
            eventually("the bytes", || {
                station.ok("grid-spawn logs --raw app-1 | wc -c").text() == written.to_string()
            });
        }
        console
            .sees("• end")
            .sees(r"ld 漢字 co de \u{1b}[31m")
            .screen()
            .rows_formatted(0, 80)
            .skip(2)
            .take(15)
            .collect::<Vec<_>>()
    });
    assert_eq!(screens[0], screens[1]);
}

#[test]
fn it_fits_any_size_and_draws_no_colour_where_none_is_wanted() {
    let station = Station::new().agent("exec sleep 600");
    station.ok(r#"grid-beadw create --id app-1 --title "$(printf '漢字\033[31m %.0s' $(seq 30))"; grid-spawn start app-1"#);
    let console = station.pty("env NO_COLOR=1 grid-console", "");
    console
        .sees(r"漢字\u{1b}[31m")
        .sees("…")
        .press("?")
        .sees("q leaves, and the agents go on")
        .press("x")
        .loses("q leaves");
    let screen = console.screen();
    assert!((0..24).all(|row| {
        (0..80).all(|column| screen.cell(row, column).unwrap().fgcolor() == vt100::Color::Default)
    }));
    console.resize(5, 20);
    console.sees("too");
    console.resize(40, 200);
    console.until("the wide screen", |screen| {
        screen.rows(0, 200).last().unwrap().contains("q quit")
            && screen.contents().matches("漢字").count() > 8
    });
}

#[test]
fn the_terminal_is_restored_after_each_signal() {
    let station = Station::plain();
    for signal in [1, 2, 15] {
        let mut console = station.pty("grid-console", "");
        console.sees("grid-dispatch");
        station.ok(&format!("kill -{signal} {}", console.pid()));
        assert_eq!(console.restored().signal(), Some(signal));
    }
    let mut console = station.pty("grid-console", "");
    console
        .sees("grid-dispatch")
        .press("\x1a")
        .until("the usual screen", |screen| !screen.alternate_screen());
    eventually("it to be suspended", || {
        station.ok(&format!("cat /proc/{}/stat", console.pid())).stdout.contains(") T ")
    });
    station.ok(&format!("kill -CONT {}", console.pid()));
    console.sees("grid-dispatch").press("\x03");
    assert!(console.restored().success());
    station.sh("grid-console").exits(2).says("needs a terminal");
}

#[test]
fn a_station_that_cannot_be_read_keeps_its_history_and_offers_nothing() {
    let station = Station::plain().agent("echo said; exec sleep 600");
    station.ok("grid-spawn start app-1");
    let console = station.pty("grid-console", "\n");
    console.sees("said").sees("S stop");
    station.ok("cd .git/grid; mv open kept; ln -s open open");
    console
        .sees("Cannot verify the station")
        .loses("S stop")
        .sees("said")
        .press("r")
        .sees("cannot verify");
    station.ok("cd .git/grid; rm open; mv kept open");
    console.sees("S stop").sees("said");
}
