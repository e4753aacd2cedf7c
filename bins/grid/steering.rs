//! `grid tell`, `take`, `pause`, `resume` and `prune`.

use anyhow::Result;
use bytesize::ByteSize;
use grid_cli::Tool;
use grid_model::{BeadId, Code, text};
use grid_records::pauses;
use grid_station::Station;
use grid_sys::shell;

fn remark_on_dispatcher(tool: &Tool, station: &Station) -> Result<()> {
    if grid_records::dispatcher::running(station)?.is_none() {
        tool.say("no dispatcher runs; `grid dispatch` starts one");
    }
    Ok(())
}

pub(crate) fn tell(tool: &Tool, id: &str, given: Option<String>) -> Result<()> {
    let station = &tool.station()?;
    let bead: BeadId = id.trim().parse()?;
    let outcome = grid_steps::tell(station, &bead, &tool.message(given)?)?;
    tool.say(&format!("{bead}: {outcome}"));
    remark_on_dispatcher(tool, station)
}

pub(crate) fn take(tool: &Tool, id: &str) -> Result<()> {
    let bead: BeadId = id.trim().parse()?;
    let taken = grid_steps::take(&tool.station()?, &bead)?;
    let mut commands = format!("cd {}\n", shell::quoted(&taken.worktree.to_string_lossy()));
    if let Some(words) = taken.resume {
        let is_plain =
            |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let quoted = words
            .iter()
            .map(|word| if is_plain(word) { word.clone() } else { shell::quoted(word) });
        commands += &format!("{}\n", Vec::from_iter(quoted).join(" "));
    }
    tool.say(&format!(
        "{bead} is yours, with no sandbox around what you run; `grid land {bead}` hands it back"
    ));
    tool.write(text::inert(&commands).as_bytes())
}

pub(crate) fn pause(tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    let news = if pauses::pause(station)? { "paused" } else { "it was paused already" };
    grid_steps::wake_dispatcher(station);
    tool.say(&format!(
        "{news}; running agents finish and land, and no other starts until `grid resume`"
    ));
    Ok(())
}

pub(crate) fn resume(tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    let was_paused = pauses::resume(station)?;
    let lifted = pauses::lift(station)?;
    grid_steps::grant_tries(station, &[])?;
    grid_steps::wake_dispatcher(station);
    tool.say(if was_paused || !lifted.is_empty() {
        "resumed"
    } else {
        "`grid pause` was not in force"
    });
    for pause in pauses::current(station)? {
        tool.say(&pause.to_string());
    }
    remark_on_dispatcher(tool, station)
}

pub(crate) fn prune(tool: &Tool, older_than: &str, is_dry_run: bool) -> Result<()> {
    let age = humantime::parse_duration(older_than)
        .map_err(|error| Code::BadUsage.error(format!("--older-than {older_than:?}: {error}")))?;
    let freed = grid_steps::prune(&tool.station()?, age, is_dry_run)?;
    let mut report = String::new();
    for kind in &freed {
        report +=
            &format!("{:>10}  {}: {}\n", ByteSize(kind.bytes).to_string(), kind.kind, kind.count);
    }
    let total = ByteSize(freed.iter().map(|kind| kind.bytes).sum());
    let verb = if is_dry_run { "would be freed" } else { "freed" };
    tool.write(format!("{report}{:>10}  {verb}\n", total.to_string()).as_bytes())
}
