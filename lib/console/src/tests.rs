//! What the screen shows, and which actions it allows.

use std::time::Instant;

use grid_lifecycle::{Stage, Standing};
use grid_mailbox::{Approval, Call};
use grid_model::report::{ExitOutcome, Usage};
use grid_model::{AttemptId, Code, text};
use grid_status::{Activity, Evidence, Execution};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Style;

use crate::app::{App, Request};
use crate::card::{Board, Card, PullRequest, SessionStatus};
use crate::readers::{SessionUpdate, Tab, TabBlocks, Update, pieces};
use crate::view;
use crate::widgets::markdown;
use crate::widgets::piece::{Block, Piece};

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
        status: Some(SessionStatus { execution, standing }),
        attempt: Some("01ARZ3NDEKTSV4RRFFQ69G5FAV".parse::<AttemptId>().unwrap()),
        is_known_agent: true,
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

fn board_update(generation: u64, cards: Vec<Card>) -> Update {
    Update::Board { generation, board: Ok(Board { cards, ..Board::default() }) }
}

fn blocks_update(generation: u64, tab: Tab, blocks: Vec<Block>) -> Update {
    Update::Session { generation, update: SessionUpdate::Blocks(TabBlocks::all(tab, blocks)) }
}

/// The report that the reader has caught up with the open session as it is now.
fn caught_up_update(app: &App) -> Update {
    let query = app.session_query().unwrap();
    let update = SessionUpdate::CaughtUp { revision: query.revision, error: None };
    Update::Session { generation: query.generation, update }
}

fn show(app: &mut App, cards: Vec<Card>) {
    app.on_update(board_update(app.board_query().generation, cards));
}

fn catch_up(app: &mut App) {
    app.on_update(caught_up_update(app));
}

fn press(app: &mut App, keys: &str) {
    for key in keys.chars() {
        let code = if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) };
        app.on_key(code.into(), Instant::now());
    }
}

fn drawn_at(app: &mut App, width: u16, height: u16) -> TestBackend {
    let now = at(7 * 60 + 30).to_zoned_datetime(TimeZone::UTC);
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view::draw(frame, app, &now)).unwrap();
    terminal.backend().clone()
}

fn drawn(app: &mut App) -> String {
    drawn_at(app, 80, 24).to_string()
}

fn opened(tab: Tab, blocks: Vec<Block>) -> App {
    let mut app = app(vec![idle()]);
    press(&mut app, &format!("\n{}", tab as usize + 1));
    app.on_update(blocks_update(app.session_query().unwrap().generation, tab, blocks));
    catch_up(&mut app);
    app
}

#[test]
fn the_board() {
    insta::assert_snapshot!("empty", drawn(&mut app(Vec::new())));
    let call =
        Call { tool: "Bash".into(), subject: "git push\nrm -r \x1b[2J".into(), ..Call::default() };
    let approval =
        Approval { id: "ask-1".into(), generation: 1, call, asked_at: at(0), deadline: at(10) };
    let pull = PullRequest { url: None, summary: "#7 failed".into(), has_failed: true };
    let mut app = app(vec![
        idle(),
        Card {
            parent: Some(idle().session),
            ..card(2, "docs: 書類を更新する、とても長い題名", Stage::Working, Activity::Working)
        },
        Card {
            pull_request: Some(pull),
            ..card(3, "Upgrade the ORM", Stage::InReview, Activity::Idle)
        },
        Card {
            outcome: Some(ExitOutcome::Lost),
            ..card(4, "By hand", Stage::Ended, Activity::Idle)
        },
        Card {
            approvals: vec![approval],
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
    let early = caught_up_update(&app);
    show(
        &mut app,
        vec![Card {
            outcome: Some(ExitOutcome::Succeeded),
            ..card(1, "", Stage::Ended, Activity::Idle)
        }],
    );
    app.on_update(early);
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
    let old_board = board_update(app.board_query().generation, vec![idle()]);
    let stale = vec![vec![Piece::Markdown("stale".into())]];
    let old_blocks = blocks_update(app.session_query().unwrap().generation, Tab::Transcript, stale);
    press(&mut app, "r");
    app.on_update(old_board);
    app.on_update(old_blocks);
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
    for (attempt, request_count) in [(idle().attempt, 1), (Some(AttemptId::generate()), 0)] {
        let mut app = app(vec![idle()]);
        press(&mut app, "S");
        drawn(&mut app);
        show(&mut app, vec![Card { attempt, ..idle() }]);
        press(&mut app, "y");
        assert_eq!(app.requests.len(), request_count);
    }
}

#[test]
fn only_a_message_that_may_have_arrived_keeps_its_operation() {
    for (code, is_same) in [(Code::OutcomeUnknown, true), (Code::TooManyRequests, false)] {
        let mut app = opened(Tab::Transcript, Vec::new());
        press(&mut app, "mhello\n");
        let Request::Perform(first) = app.requests.remove(0) else { panic!("no message was sent") };
        app.on_action_ended(first.clone(), Err(code.error("trouble")));
        press(&mut app, "\n");
        assert_eq!(app.requests == [Request::Perform(first)], is_same);
    }
}

fn fixed_cases() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        cases: 100,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(fixed_cases())]

    #[test]
    fn any_text_and_keys_at_any_size_draw_nothing_that_a_terminal_obeys(
        said in "([-*>#|`\\[\\]()1. \n\t\u{1b}\u{202e}漢a]|&#27;){0,200}",
        keys in "[jk z/nN123?meS漢\n]{0,12}",
        width in 1..100u16,
        height in 1..30u16,
    ) {
        let block = vec![Piece::Prompt(said.clone()), Piece::Markdown(said.clone())];
        let mut app = opened(Tab::Transcript, vec![block]);
        for key in keys.chars().chain(['j']) {
            press(&mut app, &key.to_string());
            app.on_paste(&said);
            let screen = drawn_at(&mut app, width, height);
            for cell in &screen.buffer().content {
                prop_assert!(!cell.symbol().chars().any(text::is_terminal_control));
            }
        }
        for row in markdown::render(&said, 30) {
            prop_assert!(row.to_string().trim_end().chars().count() <= 30);
        }
    }
}
