//! A terminal's screen as a picture.

use vt100::Color;

const PALETTE: [&str; 7] =
    ["#d0d4dc", "#f07178", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2"];

/// The first `rows` of a screen of 80 columns.
pub(crate) fn svg(screen: &vt100::Screen, rows: u16) -> String {
    let mut shapes = String::new();
    for row in 0..rows {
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
    let height = 20 + 20 * rows;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='744' height='{height}' font-family='monospace' font-size='15'>\n<rect width='744' height='{height}' rx='8' fill='#1e222a'/>\n{shapes}</svg>\n"
    )
}
