//! What is particular to ACP, with Gemini CLI and goose. They share other stories with the named agents.

use grid_model::pr::Verdict;
use grid_test_servers::{Step, script};
use serde_json::json;

use crate::agents::station;
use crate::installed::{run_and_say, with_gitea, with_model};
use crate::support::{Forge, Reviewer, Station};

const DRAIN: &str = "grid-dispatch --drain";

fn a_bead_goes_through_a_verify_round_and_a_review_to_its_merge(agent: &str) {
    let (station, model, _) = with_model(Station::plain(), agent);
    station.ok("rm grid.toml");
    station.ok(&format!("grid init --prefix app --agent {agent} -c budget.free_disk=1KiB"));
    let settings = station.ok("cat grid.toml").stdout;
    let (station, gitea) = with_gitea(station);
    // The model follows the last script in its prompt, which in a round is verify's or the reviewer's.
    let mend = run_and_say("rm broken", "Mended.");
    let verify = json!(format!("test ! -e broken || {{ echo '{mend}'; exit 1; }}"));
    let settings = settings
        .replace("[land]", &format!("[land]\nforge = 'gitea'\nverify = {verify}"))
        .replace("[agent]", "[agent]\nmodel = 'gemini-2.5-pro'")
        .replace("bead_usd", "free_disk = '1KiB'\nbead_usd");
    std::fs::write(station.root.join("grid.toml"), settings).unwrap();
    let create = r#"grid-beadw create --id app-1 --title Try --description "$(cat)""#;
    station.feed(create, run_and_say("echo draft >work; touch broken", "Drafted.")).exits(0);

    let job = station.ok(DRAIN).says("1 landed").job();
    assert_eq!(
        (&job["session"]["sandboxed"], &job["exit"]["summary"]),
        (&json!(true), &json!("Mended."))
    );
    let change = run_and_say("echo final >work", "Changed.");
    gitea.review(1, Reviewer::Writer, Some(Verdict::ChangesRequested), &change, &[]);
    station.ok(DRAIN).says("1 landed");
    station.feed("grid tell app-1", run_and_say("echo told >>work", "Heard.")).exits(0);
    station.ok(DRAIN).says("1 landed");
    assert_eq!(model.prompts_in_last_request(), 4, "each round resumed the conversation");

    gitea.merge(1);
    station.ok(DRAIN).says("1 merged");
    assert_eq!(station.ok("git fetch -q; git show origin/main:work").text(), "final\ntold");
    // The conversation is the session's own, and the agent's folder is as it was.
    station.sh("grep -rq Drafted ~/.gemini ~/.config ~/.local").exits(2);
}

fn a_limit_pauses_it_and_lands_no_half_work(agent: &str) {
    let (station, _model) =
        station(agent, &script(&[Step::Shell("touch half".into()), Step::Status(429)]));
    station.sh(DRAIN).says("acp is paused until");
    station.sh(r#"git -C "$REMOTE" rev-parse -q --verify grid/app-1"#).exits(1);
}

fn a_rule_stops_its_own_tool_for_files(agent: &str) {
    let (tool, key) =
        if agent == "goose" { ("write", "path") } else { ("write_file", "file_path") };
    let write =
        |path: &str| Step::Tool(tool.into(), json!({ key: path, "content": "x" }).to_string());
    let (station, _model) = station(agent, &script(&[write("secret.txt"), write("fine.txt")]));
    let job = station.set("approvals.deny", r#"["Write(*/secret.txt)"]"#).ok(DRAIN).job();
    assert_eq!(job["exit"]["denied_tools"].as_array().unwrap().len(), 1);
    assert_eq!(job["land"]["outcome"], "landed");
}

fn it_can_be_the_critic(agent: &str) {
    let findings =
        json!({ "verdict": "changes_requested", "findings": [{ "text": "Too short." }] });
    let (station, _model) = station(agent, &run_and_say("cat work", &findings.to_string()));
    let station = station
        .set_text("agent.kind", "command")
        .agent("echo x >work")
        .set_text("critic.agent", "acp");
    let judged = station
        .sh("grid-beadw claim app-1 | grid-spawn run | grid-land --no-push | grid-critic")
        .job();
    assert_eq!(judged["critique"]["findings"][0]["text"], "Too short.", "{judged}");
}

#[test]
fn an_answer_of_gooses_that_is_cut_off_is_no_success() {
    let (station, _model) = station("goose", &script(&[Step::CutOff("Half".into())]));
    station.sh("grid-spawn run app-1").says("cut off at the limit").fails(1, "agent_failed");
}

for_each_agent!(gemini:
    a_bead_goes_through_a_verify_round_and_a_review_to_its_merge,
    a_limit_pauses_it_and_lands_no_half_work,
    a_rule_stops_its_own_tool_for_files,
    it_can_be_the_critic
);
for_each_agent!(goose:
    a_bead_goes_through_a_verify_round_and_a_review_to_its_merge,
    a_limit_pauses_it_and_lands_no_half_work,
    a_rule_stops_its_own_tool_for_files,
    it_can_be_the_critic
);
