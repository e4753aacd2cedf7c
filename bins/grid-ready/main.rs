use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_control::Readiness;
use grid_model::Job;

mod args;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    if station.settings.substation.is_empty() {
        tool.say("no prefix is owned, so nothing is ready; `grid init` sets one");
    }
    let ready = grid_control::ready(&station)?.filter_map(|(bead, readiness)| {
        let id = bead.text("id");
        match readiness {
            Readiness::Ready => {
                let cells = [id.into(), bead.priority().to_string(), bead.text("title").into()];
                return Some((Job::new(&bead), cells));
            }
            Readiness::Waits { on, is_followed } => {
                let way_out = format!(
                    "; if it is there in another form, run `grid-beadw close {on} --merged`"
                );
                let way_out = if is_followed { "" } else { &way_out };
                tool.say(&format!("{id} waits: the change of {on} is not in the base{way_out}"))
            }
            Readiness::Unknown(problem) => tool.complain(id, &problem),
        }
        None
    });
    args.listing.jobs(
        tool,
        ["BEAD", "PRIORITY", "TITLE"],
        ready.take(args.limit.unwrap_or(usize::MAX)).collect(),
    )
}
