//! Output on disk: its cap, and output that is not text.

use std::fs;

use super::{session_dir, station};

#[test]
fn the_cap_keeps_the_head_and_the_tail() {
    let station = station("seq 100000").set_text("spawn.log_size", "16KiB");
    let job = station.ok("grid-spawn run app-1").job();
    let files = fs::read_dir(session_dir(&station, &job).join("1")).unwrap().flatten();
    let output = files.filter(|file| file.file_name().to_string_lossy().starts_with("output."));
    let kept: u64 = output.map(|file| file.metadata().unwrap().len()).sum();
    assert!((12 << 10..=16 << 10).contains(&kept), "{kept}");
    let log = station.ok("grid-spawn logs app-1").stdout;
    assert!(log.starts_with("1\n2\n") && log.ends_with("\n99999\n100000\n"));
    assert!(log.contains(&format!("\n[grid: {} bytes left out]\n", 588_895 - kept)));
    assert_eq!(station.ok("grid-spawn peek -n 2 app-1").stdout, "99999\n100000\n");
}

#[test]
fn floods_and_endless_lines_leave_the_supervisor_small_and_the_record_short() {
    let peak = r#"sed -n 's/^VmHWM:[^0-9]*\([0-9]*\).*/\1/p' /proc/$PPID/status"#;
    let flood = r"head -c 40000000 /dev/zero | tr '\0' x; head -c 10000000 /dev/urandom
        head -c 30000000 /dev/zero | tr '\0' '\377' >&2";
    let station =
        station(&format!(r#"{peak} >"$HOME/before"; {flood}; {peak} >"$HOME/after"; exit 1"#))
            .set_text("spawn.log_size", "64KiB");
    let ran = station.sh("grid-spawn run app-1").exits(1);
    assert!(ran.stdout.len() < 40_000 && ran.job()["exit"]["code"] == 1);
    let [before, after] =
        ["before", "after"].map(|name| station.await_line(name).parse::<u32>().unwrap());
    assert!(after - before < 15_000, "from {before} kB to {after} kB");
    let shown = station.ok("grid-spawn logs app-1; grid-spawn peek app-1").stdout;
    assert!(!shown.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
}

#[test]
fn a_failure_carries_the_head_of_the_output_cut_between_code_points() {
    let station = station(r"printf x; yes 😀 | head -n 2000 | tr -d '\n'; exit 1");
    let job = station.sh("grid-spawn run app-1").fails(1, "agent_failed");
    assert_eq!(job["exit"]["output_head"], format!("x{}", "😀".repeat(499)));
}

#[test]
fn raw_output_is_byte_for_byte() {
    let station = station(r#"head -c 300000 /dev/urandom | tee "$HOME/written""#);
    station.ok(r#"grid-spawn run app-1; grid-spawn logs --raw app-1 | cmp - "$HOME/written""#);
}

#[test]
fn a_reader_that_leaves_is_a_quiet_end() {
    let station = station("seq 100000");
    station.ok("grid-spawn run app-1");
    let ran = station.ok("{ grid-spawn logs app-1; echo $? >&2; } | head -n 1");
    assert_eq!([ran.stdout, ran.stderr], ["1\n", "0\n"]);
}
