//! `make picture`: the README's picture, taken from the real program on a small real station.

use grid_model::pr::CheckState;
use vt100::Color;

use crate::support::{Forge, Station, with_command_forge};

const AGENT: &str = r#"init talk; cost() { result ',"total_cost_usd":'$1; }
case $(cat) in
*login*) burn a 1; echo fixed >login; cost 0.84 ;;
*flaky*) burn a 1; echo fixed >flaky; cost 0.31 ;;
*Upgrade*) exit 1 ;;
*cache*) echo '{"hook_event_name":"PreToolUse","session_id":"talk","tool_use_id":"1","tool_name":"Bash","tool_input":{"command":"git push --force origin cache-keys"}}' | grid-hook claude ;;
*export*) until grid-task fork --label docs --text 'Document the columns' --agent-session talk; do :; done; exec sleep 600 ;;
*) exec sleep 600 ;;
esac"#;
const ROWS: u16 = 18;
const PALETTE: [&str; 7] =
    ["#d0d4dc", "#f07178", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2"];

fn svg(screen: &vt100::Screen) -> String {
    let mut shapes = String::new();
    for row in 0..ROWS {
        let cells: Vec<_> =
            (0..80).map(|column| (column, screen.cell(row, column).unwrap())).collect();
        let style = |cell: &vt100::Cell| (cell.fgcolor(), cell.bold(), cell.dim(), cell.inverse());
        for run in cells.chunk_by(|one, next| style(one.1) == style(next.1)) {
            let ((colour, is_bold, is_dim, is_inverse), x, y, width) =
                (style(run[0].1), 12 + 9 * run[0].0, 10 + 20 * row, 9 * run.len());
            let text: String = run
                .iter()
                .map(|(_, cell)| if cell.has_contents() { cell.contents() } else { " " })
                .collect();
            if is_inverse {
                shapes += &format!(
                    "<rect x='{x}' y='{y}' width='{width}' height='20' fill='#3a4150'/>\n"
                );
            }
            let fill = if is_dim {
                "#7f8694"
            } else {
                PALETTE[if let Color::Idx(index) = colour { usize::from(index) % 8 } else { 0 }]
            };
            let (weight, text) = (
                if is_bold { "bold" } else { "normal" },
                text.replace('&', "&amp;").replace('<', "&lt;").replace(' ', "\u{a0}"),
            );
            shapes += &format!(
                "<text x='{x}' y='{}' textLength='{width}' fill='{fill}' font-weight='{weight}'>{text}</text>\n",
                y + 15
            );
        }
    }
    let height = 20 + 20 * ROWS;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='744' height='{height}' font-family='monospace' font-size='15'>\n<rect width='744' height='{height}' rx='8' fill='#1e222a'/>\n{shapes}</svg>\n"
    )
}

#[test]
#[ignore = "it writes docs/console.svg"]
fn picture() {
    let (station, forge) = with_command_forge(
        Station::new()
            .stand_in(AGENT)
            .set("recovery.crashes", "1")
            .set("approvals.ask", r#"["Bash(git push*)"]"#),
    );
    let file = |id: &str, title: &str| {
        station.ok(&format!("grid-beadw create --id app-{id} --title '{title}'"));
    };
    file("11", "Fix the login page");
    file("12", "Mend a flaky test");
    file("13", "Upgrade the ORM");
    station.sh("grid-dispatch --drain --jobs 1");
    for (id, state) in [("app-11", CheckState::Passed), ("app-12", CheckState::Pending)] {
        forge.set_check(
            station.ok(&format!("git rev-parse origin/grid/{id}")).text(),
            "ci",
            state,
            "",
        );
    }
    file("14", "Rename the cache keys");
    file("15", "Add a CSV export");
    let dispatcher = station.background("exec grid-dispatch");
    let console = station.pty("grid-console", "");
    console.resize(ROWS, 80);
    console
        .sees("└ app-t")
        .sees("needs input")
        .sees("pending")
        .sees("passed")
        .press("\x1b[H")
        .sees("A approve");
    std::fs::write(
        concat!(env!("CARGO_MANIFEST_DIR"), "/docs/console.svg"),
        svg(&console.screen()),
    )
    .unwrap();
    dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
}
