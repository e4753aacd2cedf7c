//! The screens, and what they may claim.

use std::time::Instant;

use grid_control::status::{Activity, Evidence, Execution};
use grid_control::{Stage, Standing};
use grid_mailbox::{Approval, Call};
use grid_model::report::{ExitOutcome, Usage};
use grid_model::{AttemptId, Code, text};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Style;

use crate::act::Act;
use crate::app::App;
use crate::card::{Board, Card, Pull};
use crate::feeds::{Tab, Update, pieces};
use crate::widgets::pager::Piece;

fn at(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}

fn card(n: i64, title: &str, stage: Stage, activity: Activity) -> Card {
    let is_live = stage == Stage::Working;
    let evidence = if is_live { Evidence::Live } else { Evidence::Exited };
    let execution = Execution {
        evidence,
        activity,
        control: is_live,
        stalled: false,
        basis: "the basis".into(),
    };
    let standing = Standing { stage, cause: None, gate: None, reason: None, at: None, next: None };
    Card {
        seen: Some((execution, standing)),
        attempt: Some("01ARZ3NDEKTSV4RRFFQ69G5FAV".parse::<AttemptId>().unwrap()),
        is_named: true,
        started_at: Some(at(n * 60)),
        spend: Usage { cost_usd: Some(n as f64 / 4.0), ..Usage::default() },
        ..Card::blank(&format!("app-{n}"), format!("app-s{n}").parse().unwrap(), title)
    }
}

fn idle() -> Card {
    card(1, "Fix the login page", Stage::Working, Activity::Idle)
}

fn app(cards: Vec<Card>) -> App {
    let mut app = App::default();
    show(&mut app, cards);
    app
}

fn show(app: &mut App, cards: Vec<Card>) {
    app.take(Update::Board(app.wishes().0.stream, Ok(Board { cards, ..Board::default() })));
}

fn catch_up(app: &mut App) {
    let wish = app.wishes().1.unwrap();
    app.take(Update::CaughtUp(wish.stream, wish.revision, None));
}

fn press(app: &mut App, keys: &str) {
    keys.chars().for_each(|c| {
        app.press(if c == '\n' { KeyCode::Enter } else { KeyCode::Char(c) }.into(), Instant::now())
    });
}

fn drawn_at(app: &mut App, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal
        .draw(|frame| {
            crate::view::draw(frame, app, &at(7 * 60 + 30).to_zoned_datetime(TimeZone::UTC), true)
        })
        .unwrap();
    terminal.backend().clone()
}

fn drawn(app: &mut App) -> String {
    drawn_at(app, 80, 24).to_string()
}

fn opened(tab: Tab, blocks: Vec<Vec<Piece>>) -> App {
    let mut app = app(vec![idle()]);
    press(&mut app, &format!("\n{}", tab as usize + 1));
    app.take(Update::Blocks(app.wishes().1.unwrap().stream, tab, 0, blocks, false));
    catch_up(&mut app);
    app
}

#[test]
fn the_board() {
    insta::assert_snapshot!("empty", drawn(&mut app(Vec::new())));
    let call =
        Call { tool: "Bash".into(), subject: "git push\nrm -r \x1b[2J".into(), ..Call::default() };
    let question =
        Approval { id: "ask-1".into(), generation: 1, call, asked_at: at(0), deadline: at(10) };
    let pull = Pull { url: None, brief: "#7 failed".into(), has_failed: true };
    let mut app = app(vec![
        idle(),
        Card {
            parent: Some(idle().session),
            ..card(2, "docs: 書類を更新する、とても長い題名", Stage::Working, Activity::Working)
        },
        Card { pull: Some(pull), ..card(3, "Upgrade the ORM", Stage::InReview, Activity::Idle) },
        Card {
            outcome: Some(ExitOutcome::Lost),
            ..card(4, "By hand", Stage::Ended, Activity::Idle)
        },
        Card {
            questions: vec![question],
            ..card(5, "Rename the keys", Stage::Working, Activity::NeedsInput)
        },
    ]);
    insta::assert_snapshot!("board", drawn(&mut app));
    press(&mut app, "A");
    insta::assert_snapshot!("approval", drawn(&mut app));
    press(&mut app, "n?");
    insta::assert_snapshot!("keys", drawn(&mut app));
}

#[test]
fn a_session() {
    let answer = "## Done\n\nThe **name** is kept in `session.rs`, and a long line breaks between its words, as [this](http://a.invalid) does.\n\n1. one\n   - [x] inner\n\n> quoted\n\n| a | bb |\n|-|-|\n| ccc | d |";
    let call = Piece::Fold {
        mark: "▸ ",
        style: Style::new(),
        summary: "Bash make test".into(),
        whole: "unseen".into(),
    };
    let mut app = opened(
        Tab::Transcript,
        vec![vec![Piece::Prompt("Fix it".into())], vec![call, Piece::Markdown(answer.into())]],
    );
    press(&mut app, "e, please");
    insta::assert_snapshot!("transcript", drawn(&mut app));
    let diff = "diff --git a/f b/f\nindex 1..2\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n--- old\n+\tnew\n";
    insta::assert_snapshot!("diff", drawn(&mut opened(Tab::Diff, pieces::of_diff(diff))));
}

#[test]
fn a_success_waits_for_its_history_and_a_loss_of_control_for_nothing() {
    let mut app = opened(Tab::Transcript, Vec::new());
    let early = app.wishes().1.unwrap();
    show(
        &mut app,
        vec![Card {
            outcome: Some(ExitOutcome::Succeeded),
            ..card(1, "", Stage::Ended, Activity::Idle)
        }],
    );
    app.take(Update::CaughtUp(early.stream, early.revision, None));
    let screen = drawn(&mut app);
    assert!(
        screen.contains("reading its history")
            && !screen.contains("succeeded")
            && !screen.contains("S stop"),
        "{screen}"
    );
    catch_up(&mut app);
    assert!(drawn(&mut app).contains("exited, succeeded"));
}

#[test]
fn checking_again_keeps_history_and_drops_what_was_seen_before() {
    let mut app = opened(Tab::Transcript, vec![vec![Piece::Markdown("kept".into())]]);
    let (looking, reading) = app.wishes();
    press(&mut app, "r");
    app.take(Update::Board(looking.stream, Ok(Board { cards: vec![idle()], ..Board::default() })));
    app.take(Update::Blocks(
        reading.unwrap().stream,
        Tab::Transcript,
        0,
        vec![vec![Piece::Markdown("stale".into())]],
        false,
    ));
    for step in [|app: &mut App| show(app, vec![idle()]), catch_up] {
        let screen = drawn(&mut app);
        assert!(
            screen.contains("kept") && !screen.contains("stale") && !screen.contains("m message"),
            "{screen}"
        );
        step(&mut app);
    }
    assert!(drawn(&mut app).contains("m message"));
}

#[test]
fn a_stop_is_bound_to_the_attempt_that_was_shown() {
    for (attempt, acts) in [(idle().attempt, 1), (Some(AttemptId::generate()), 0)] {
        let mut app = app(vec![idle()]);
        press(&mut app, "S");
        drawn(&mut app);
        show(&mut app, vec![Card { attempt, ..idle() }]);
        press(&mut app, "y");
        assert_eq!(app.acts.len(), acts);
    }
}

#[test]
fn only_a_message_that_may_have_arrived_keeps_its_operation() {
    for (code, is_same) in [(Code::OutcomeUnknown, true), (Code::TooManyRequests, false)] {
        let mut app = opened(Tab::Transcript, Vec::new());
        press(&mut app, "mhello\n");
        let first: Act = app.acts.remove(0);
        app.has_ended(first.clone(), Err(code.error("trouble")));
        press(&mut app, "\n");
        assert_eq!(app.acts == [first], is_same);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, cases: 100, ..Default::default() })]

    #[test]
    fn any_text_and_keys_at_any_size_draw_nothing_that_a_terminal_obeys(
        said in "([-*>#|`\\[\\]()1. \n\t\u{1b}\u{202e}漢a]|&#27;){0,200}", keys in "[jk z/nN123?meS漢\n]{0,12}", width in 1..100u16, height in 1..30u16,
    ) {
        let mut app = opened(Tab::Transcript, vec![vec![Piece::Prompt(said.clone()), Piece::Markdown(said.clone())]]);
        for key in keys.chars().chain(['j']) {
            press(&mut app, &key.to_string());
            app.paste(&said);
            let screen = drawn_at(&mut app, width, height);
            prop_assert!(screen.buffer().content.iter().all(|cell| !cell.symbol().chars().any(text::is_terminal_control)));
        }
        prop_assert!(crate::widgets::markdown::render(&said, 30).iter().all(|row| row.to_string().trim_end().chars().count() <= 30));
    }
}
