//! From what a job left behind, and what Slurm says of it, to how the attempt ended.

use anyhow::Result;
use grid_model::report::{Eviction, Exit, ExitOutcome, FailureClass, JobError};
use grid_model::text;

use super::cluster::Listed;

#[derive(Default)]
pub(super) struct Traces {
    /// Absent once Slurm has forgotten the job, which by default is five minutes after its end.
    pub(super) listed: Option<Listed>,
    /// What Slurm wrote to the job's output. Nothing of the agent's goes there.
    pub(super) log: String,
    pub(super) report: Option<Exit>,
    pub(super) refusal: Option<JobError>,
    /// Why the submission was in doubt, if no job has shown itself since.
    pub(super) doubt: Option<String>,
    pub(super) has_started: bool,
    pub(super) is_halted: bool,
}

/// Why Slurm ended the job, by its state or by the words that `slurmstepd` has for that.
fn eviction(traces: &Traces) -> Option<Eviction> {
    let state = traces.listed.as_ref().map_or("", |job| &job.state);
    let logs = |words| traces.log.contains(words);
    let has_crashed = traces
        .report
        .as_ref()
        .is_none_or(|report| report.inferred || report.class == Some(FailureClass::Crash));
    Some(match state {
        _ if matches!(state, "TIMEOUT" | "DEADLINE") || logs("DUE TO TIME LIMIT") => {
            Eviction::TimeLimit
        }
        _ if state == "PREEMPTED" || logs("DUE TO PREEMPTION") => Eviction::Preempted,
        _ if logs("DUE TO NODE FAILURE") => Eviction::NodeLost,
        // A node that lost only the controller has sent no signal, and saw the true exit.
        "NODE_FAIL" | "BOOT_FAIL" if traces.report.is_none() => Eviction::NodeLost,
        _ if logs("exceeded memory limit") => Eviction::OutOfMemory,
        // Each of those above can come with these words too.
        _ if state == "CANCELLED" || logs("CANCELLED AT") => Eviction::Cancelled,
        // The kernel may have killed only a build, long before the agent ended for another reason.
        _ if has_crashed && (state == "OUT_OF_MEMORY" || logs("oom-kill") || logs("oom_kill")) => {
            Eviction::OutOfMemory
        }
        _ => return None,
    })
}

/// `infer` gives what the agent's output tells, where nothing on the node saw the end.
pub(super) fn judge(traces: Traces, infer: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
    use ExitOutcome::{Cancelled, Failed, Lost};
    use FailureClass::{Crash, Timeout};

    let eviction = eviction(&traces);
    let Traces { listed, log, report, refusal, doubt, has_started, is_halted } = traces;
    let (outcome, class, reason) = match (eviction, &report, refusal) {
        (Some(Eviction::TimeLimit), ..) => {
            (Failed, Some(Timeout), "it ran past its job's time limit; see slurm.time".into())
        }
        (Some(Eviction::OutOfMemory), ..) => {
            (Failed, Some(Crash), "its job ran out of memory; see slurm.memory".into())
        }
        (Some(Eviction::Preempted), ..) => (Lost, None, "its job was pre-empted".into()),
        (Some(Eviction::NodeLost), ..) => (Lost, None, "its job's node was lost".into()),
        (Some(Eviction::Cancelled), ..) if is_halted => {
            let place = if has_started { "" } else { " in the queue" };
            (Cancelled, None, format!("it was stopped{place}"))
        }
        (Some(Eviction::Cancelled), ..) => {
            (Cancelled, None, "its job was cancelled from outside grid".into())
        }
        (_, Some(report), _) => return Ok(report.clone()),
        (.., Some(refusal)) => (Failed, Some(Crash), refusal.message),
        _ if is_halted && !has_started => (Cancelled, None, "it was stopped in the queue".into()),
        _ if doubt.is_some() && listed.is_none() => {
            (Lost, None, format!("its submission made no job: {}", doubt.unwrap_or_default()))
        }
        _ => {
            let told = listed.map_or("Slurm has forgotten why".into(), |job| {
                format!("Slurm lists it as {} ({})", job.state, job.reason)
            });
            if has_started {
                let reason = format!("its job ended without recording an exit, and {told}");
                return Ok(Exit { reason: Some(reason), ..infer()? });
            }
            let clue = match text::one_line(text::tail(&log, 500)).as_str() {
                "" => "the node must see the station and grid's tools at the same paths".into(),
                said => said.to_owned(),
            };
            (
                Failed,
                Some(Crash),
                format!("its job ended before the agent started, and {told}: {clue}"),
            )
        }
    };
    let eviction = eviction.filter(|cause| *cause != Eviction::Cancelled || !is_halted);
    let seen = report.map_or_else(infer, Ok)?;
    Ok(Exit { outcome, class, cap: None, eviction, inferred: false, reason: Some(reason), ..seen })
}

#[cfg(test)]
mod tests {
    use grid_model::report::word;

    use super::*;

    fn fate(state: &str, log: &str, report: Option<(ExitOutcome, Option<FailureClass>)>) -> String {
        let traces = Traces {
            listed: (!state.is_empty())
                .then(|| Listed { state: state.into(), ..Listed::default() }),
            log: log.into(),
            report: report.map(|(outcome, class)| Exit { outcome, class, ..Exit::default() }),
            is_halted: log.contains("halted"),
            has_started: true,
            ..Traces::default()
        };
        let lost = || Ok(Exit { outcome: ExitOutcome::Lost, inferred: true, ..Exit::default() });
        let exit = judge(traces, lost).unwrap();
        format!("{} {} {}", word(exit.outcome), word(exit.eviction), exit.inferred)
    }

    #[test]
    fn slurms_word_outranks_the_nodes_where_slurm_sent_the_signal() {
        let fine = Some((ExitOutcome::Succeeded, None));
        let [killed, capped] = [FailureClass::Crash, FailureClass::Budget]
            .map(|class| Some((ExitOutcome::Failed, Some(class))));
        let limit = "*** JOB 3 ON n CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***";
        let oom = "error: Detected 1 oom-kill event(s) in StepId=3.batch.";
        for (state, log, report, expected) in [
            ("COMPLETED", "", fine, "succeeded  false"),
            ("", "", fine, "succeeded  false"),
            ("TIMEOUT", "", fine, "failed time_limit false"),
            ("", limit, killed, "failed time_limit false"),
            ("PREEMPTED", "", fine, "lost preempted false"),
            ("OUT_OF_MEMORY", "", killed, "failed out_of_memory false"),
            ("", oom, None, "failed out_of_memory false"),
            ("OUT_OF_MEMORY", oom, fine, "succeeded  false"),
            ("OUT_OF_MEMORY", oom, capped, "failed  false"),
            ("CANCELLED", oom, killed, "cancelled cancelled false"),
            ("CANCELLED", "halted", fine, "cancelled  false"),
            ("NODE_FAIL", "", None, "lost node_lost false"),
            ("NODE_FAIL", "", fine, "succeeded  false"),
            ("CANCELLED", "", fine, "cancelled cancelled false"),
            ("COMPLETED", "", None, "lost  true"),
            ("", "", None, "lost  true"),
        ] {
            assert_eq!(fate(state, log, report), expected, "{state} {log} {report:?}");
        }
    }
}
