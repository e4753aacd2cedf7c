//! Text stays text on the forge.

use super::{DRAIN, attempts, proposal};
use crate::support::{text_part, with_command_forge};

#[test]
fn only_the_users_own_template_can_close_an_issue_or_mention_a_person() {
    let agent = r#"touch a; git add a; git commit -qsm 'Fixes #2 [skip ci]' --trailer 'Co-authored-by: A <a@b>'
        touch b; echo 'This does not fix #1. Added @Override.'"#;
    let (station, _forge) = with_command_forge(attempts(&[agent]));
    let station = station
        .set_text("land.body", "{{ summary }}\n\nCloses #7, cc @ann")
        .set_text("land.commit_message", "{{ bead.title }}\n\nCloses #7");
    station.ok("grid-beadw update app-1 --title 'Document the [skip ci] marker'");
    station.ok(DRAIN);
    let shown = |text: &str| text.replace('\u{200b}', "|");
    let pull = proposal(&station);
    assert_eq!(shown(pull["title"].as_str().unwrap()), "Document the [|skip ci] marker (app-1)");
    assert_eq!(
        shown(text_part(pull["body"].as_str().unwrap())),
        "This does not f|ix #1. Added @|Override.\n\nCloses #7, cc @ann"
    );
    assert_eq!(
        shown(station.ok(r#"git -C "$REMOTE" log --format=%B main..grid/app-1"#).text()),
        "Document the [|skip ci] marker\n\nCloses #7\n\nF|ixes #2 [|skip ci]\n\n\
         Signed-off-by: Tester <tester@example.invalid>\nC|o-authored-by: A <a@b>"
    );
}
