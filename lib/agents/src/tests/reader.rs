use grid_model::report::FailureClass::{self, Auth, Budget, Crash, Denied, RateLimited};
use grid_model::report::Usage;
use grid_model::settings::AgentKind::{self, Claude, Codex, Command, Pi};
use serde_json::{Value, json};

use super::{NAMED, recorded};
use crate::{Failure, RunReport, agent, failure, failure_at_start};

fn resumed(kind: AgentKind, lines: &[impl ToString], earlier: Usage) -> RunReport {
    let mut reader = agent(kind).reader(earlier);
    for line in lines {
        reader.line(&line.to_string());
    }
    reader.report()
}

fn report(kind: AgentKind, lines: &[impl ToString]) -> RunReport {
    resumed(kind, lines, Usage::default())
}

fn class(report: &RunReport) -> Option<FailureClass> {
    report.failure.as_ref().map(|failure| failure.class)
}

fn usage(
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    cost_usd: Option<f64>,
) -> Option<Usage> {
    Some(Usage { input_tokens, cached_tokens, output_tokens, cost_usd })
}

#[test]
fn a_success_and_its_resume_each_count_their_own_usage() {
    for (kind, cost) in [(Claude, Some(0.0016)), (Codex, None), (Pi, Some(0.0012))] {
        let first = report(kind, &recorded(kind, "success"));
        let expected = RunReport {
            has_begun: true,
            summary: Some("Added a.txt.".into()),
            session: Some(first.session.clone().unwrap()),
            usage: usage(200, 0, 40, cost),
            ..RunReport::default()
        };
        let second = resumed(kind, &recorded(kind, "resume"), first.usage.unwrap());
        for mut report in [first, second] {
            assert_eq!(report.last_row.take().is_some(), kind == Claude);
            assert_eq!(report, expected);
        }
    }
}

#[test]
fn a_cost_that_cannot_be_gives_no_budget_back() {
    for (stated, counted) in [(-1.0, 0.0), (1e308, 1e9)] {
        let result = json!({ "type": "result", "subtype": "success", "total_cost_usd": stated });
        let mut lines = recorded(Claude, "success");
        lines.push(result.to_string());
        assert_eq!(report(Claude, &lines).usage.unwrap().cost_usd, Some(counted));
    }
}

#[test]
fn a_total_that_started_again_is_counted_whole() {
    let earlier = usage(9000, 0, 900, Some(5.0)).unwrap();
    assert_eq!(
        resumed(Claude, &recorded(Claude, "success"), earlier).usage,
        usage(200, 0, 40, Some(0.0016))
    );
    assert_eq!(resumed(Codex, &recorded(Codex, "success"), earlier).usage, usage(200, 0, 40, None));
}

#[test]
fn input_read_from_a_cache_is_counted_apart() {
    let claude = [
        json!({ "type": "assistant", "message": { "model": "m" } }),
        json!({ "type": "result", "usage": { "input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 7 } }),
    ];
    let codex = json!({ "type": "turn.completed", "usage": { "input_tokens": 10, "cached_input_tokens": 7 } });
    let pi = json!({ "type": "message_end", "message": { "role": "assistant", "usage": { "input": 1, "cacheWrite": 2, "cacheRead": 7 } } });
    for report in [report(Claude, &claude), report(Codex, &[codex]), report(Pi, &[pi])] {
        assert_eq!(report.usage, usage(3, 7, 0, None));
    }
}

#[test]
fn failures_get_their_class_and_are_no_summary() {
    let of_all = NAMED
        .into_iter()
        .flat_map(|kind| [(kind, "401", Auth, false), (kind, "429", RateLimited, false)]);
    for (kind, run, expected, has_begun) in of_all.chain([
        (Claude, "no-key", Auth, false),
        (Claude, "unknown-id", Crash, false),
        (Claude, "budget", Budget, true),
        (Codex, "no-key", Auth, false),
        (Pi, "late-429", RateLimited, true),
    ]) {
        let report = report(kind, &recorded(kind, run));
        let seen = (class(&report), report.has_begun, report.cut_short, report.summary);
        assert_eq!(seen, (Some(expected), has_begun, false, None), "{kind:?} {run}");
    }
}

#[test]
fn errors_are_classed_by_status_before_wording() {
    for (status, message, expected) in [
        (Some(400), "Your credit balance is too low", Budget),
        (None, "429 You exceeded your current quota", Budget),
        (None, "unexpected status 402 Payment Required", Budget),
        (None, "unexpected status 529 <unknown status code>", RateLimited),
        (None, "429 too many requests for this API key", RateLimited),
        (None, "You've hit your usage limit.", RateLimited),
        (None, "the prompt has 401 lines too many", Crash),
        (Some(500), "Internal server error", FailureClass::Outage),
    ] {
        assert_eq!(failure::classify(status, message).class, expected, "{message}");
    }
}

#[test]
fn a_missing_key_is_found_on_stderr() {
    let said = "No API key found for anthropic.";
    assert_eq!(failure_at_start(&format!("a warning\n{said}\n")), Some(Failure::new(Auth, said)));
    assert_eq!(failure_at_start("No session found matching 'c1'"), None);
}

#[test]
fn a_stopped_run_was_cut_short_and_keeps_what_is_known() {
    for (kind, used) in
        [(Claude, usage(100, 0, 1, None)), (Codex, None), (Pi, usage(100, 0, 20, Some(0.0006)))]
    {
        let report = report(kind, &recorded(kind, "stopped"));
        assert!(report.cut_short && report.has_begun && report.session.is_some(), "{report:?}");
        assert_eq!((report.failure, report.summary, report.usage), (None, None, used));
    }
}

#[test]
fn only_the_last_line_of_a_success_finishes_it() {
    for kind in NAMED {
        let mut reader = agent(kind).reader(Usage::default());
        for line in recorded(kind, "success") {
            assert!(!reader.is_finished(), "{line}");
            reader.line(&line);
        }
        assert!(reader.is_finished());
    }
}

#[test]
fn pi_is_not_finished_while_it_backs_off_and_forgets_an_error_that_it_got_past() {
    let mut reader = agent(Pi).reader(Usage::default());
    let limited = recorded(Pi, "429");
    let retry = limited.iter().position(|line| line.contains("auto_retry_start")).unwrap();
    for line in &limited[..=retry] {
        reader.line(line);
    }
    assert!(!reader.is_finished());

    for line in recorded(Pi, "success") {
        reader.line(&line);
    }
    assert_eq!((reader.is_finished(), reader.report().failure), (true, None));
    reader.line(r#"{"type":"compaction_start","reason":"threshold"}"#);
    assert_eq!((reader.is_finished(), reader.report().cut_short), (false, false));
}

#[test]
fn a_warning_from_codex_is_neither_an_answer_nor_a_failure() {
    let lines = recorded(Codex, "warning");
    let warning = lines.iter().position(|line| line.contains(r#""type":"error""#)).unwrap();
    assert!(!report(Codex, &lines[..=warning]).has_begun);
    assert_eq!(report(Codex, &lines).failure, None);
}

#[test]
fn noise_and_lines_cut_anywhere_change_nothing() {
    for kind in NAMED {
        let lines = recorded(kind, "success");
        let noise = ["a warning", "", "[1]", r#"{"type":"new_kind","message":7}"#, r#"{"type":7}"#];
        let noisy: Vec<&str> =
            lines.iter().flat_map(|line| [&**line].into_iter().chain(noise)).collect();
        assert_eq!(report(kind, &noisy), report(kind, &lines));

        for at in 1..lines.len() - 1 {
            for length in (0..lines[at].len()).step_by(7) {
                let mut cut = lines.clone();
                cut[at].truncate(length);
                let report = report(kind, &cut);
                assert_eq!((report.cut_short, report.failure), (false, None), "{}", cut[at]);
            }
        }
    }
}

#[test]
fn a_closing_event_that_was_cut_off_still_ends_the_run() {
    for (kind, cut_at) in [(Claude, "permission_denials"), (Pi, "toolResult")] {
        let mut lines = recorded(kind, "success");
        let whole = report(kind, &lines);
        let last = lines.last_mut().unwrap();
        last.truncate(last.find(cut_at).unwrap());
        let cut = report(kind, &lines);
        assert_eq!((cut.cut_short, cut.failure, cut.usage), (false, None, whole.usage));
    }
}

#[test]
fn a_conversation_id_that_reads_as_an_option_or_a_path_is_not_kept() {
    for id in ["--help", "../x", "a b", ""] {
        let event = |kind| json!({ "type": kind, "subtype": "init", "session_id": id, "thread_id": id, "id": id });
        for (kind, start) in [(Claude, "system"), (Codex, "thread.started"), (Pi, "session")] {
            assert_eq!(report(kind, &[event(start)]).session, None);
        }
    }
}

#[test]
fn a_denial_fails_claude_only_if_it_never_got_past_it() {
    let call = |name: &str, id: &str| json!({ "type": "assistant", "message": { "content": [{ "type": "tool_use", "name": name, "id": id }] } });
    let denied = |name: &str, id: &str| json!({ "type": "result", "permission_denials": [{ "tool_name": name, "tool_use_id": id }] });
    let of = |events: &[Value]| class(&report(Claude, events));
    assert_eq!(class(&report(Claude, &recorded(Claude, "denied"))), Some(Denied));
    assert_eq!(of(&[call("Edit", "1"), call("Bash", "2"), denied("Bash", "2")]), Some(Denied));
    assert_eq!(of(&[call("WebFetch", "1"), denied("WebFetch", "1")]), Some(Denied));
    assert_eq!(of(&[call("Bash", "1"), call("Bash", "2"), denied("Bash", "1")]), None);
    assert_eq!(of(&[call("WebFetch", "1"), call("Edit", "2"), denied("WebFetch", "1")]), None);
}

#[test]
fn a_commands_summary_is_the_end_of_its_output() {
    let report = report(Command, &Vec::from_iter(1..=30));
    let last_twenty = Vec::from_iter((11..=30).map(|line| line.to_string())).join("\n");
    assert_eq!(
        report,
        RunReport { has_begun: true, summary: Some(last_twenty), ..RunReport::default() }
    );
}
