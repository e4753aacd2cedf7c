//! Judging how a batch job's attempt ended, from what the job left behind and what Slurm says.

use anyhow::Result;
use grid_model::report::{Eviction, Exit, ExitOutcome, FailureClass, JobError};
use grid_model::text;

use crate::slurm::ListedJob;
use crate::verdict::Verdict;

/// All that is known of a job that is over.
#[derive(Default)]
pub(super) struct Evidence {
    /// Absent once Slurm has forgotten the job, which by default is five minutes after its end.
    pub(super) listed: Option<ListedJob>,
    /// What Slurm wrote to the job's output. Nothing of the agent's goes there.
    pub(super) log: String,
    /// The exit as it looked on the node.
    pub(super) report: Option<Exit>,
    /// Why the supervisor did not start the agent.
    pub(super) refusal: Option<JobError>,
    /// Why the submission was in doubt, if no job has shown itself since.
    pub(super) doubt: Option<String>,
    pub(super) has_started: bool,
    pub(super) is_halted: bool,
}

/// `infer` gives what the agent's output says, for when nothing on the node saw the end.
pub(super) fn judge(evidence: Evidence, infer: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
    let mut eviction = evidence.eviction();
    let verdict = if let Some(eviction) = eviction {
        evidence.judge_eviction(eviction)
    } else if let Some(report) = evidence.report {
        return Ok(report);
    } else if let Some(verdict) = evidence.judge_failed_start() {
        verdict
    } else {
        let reason =
            format!("its job ended without recording an exit, and {}", evidence.last_listing());
        return Ok(Exit { reason: Some(reason), ..infer()? });
    };
    // grid's own `scancel` is a stop, not an eviction.
    if eviction == Some(Eviction::Cancelled) && evidence.is_halted {
        eviction = None;
    }
    let seen = match evidence.report {
        Some(report) => report,
        None => infer()?,
    };
    let Verdict { outcome, class, reason } = verdict;
    Ok(Exit { outcome, class, cap: None, eviction, inferred: false, reason, ..seen })
}

impl Evidence {
    /// Why Slurm ended the job, by its state or by the words that `slurmstepd` has for that.
    fn eviction(&self) -> Option<Eviction> {
        let state = self.listed.as_ref().map_or("", |job| &job.state);
        let logs = |words| self.log.contains(words);
        if matches!(state, "TIMEOUT" | "DEADLINE") || logs("DUE TO TIME LIMIT") {
            return Some(Eviction::TimeLimit);
        }
        if state == "PREEMPTED" || logs("DUE TO PREEMPTION") {
            return Some(Eviction::Preempted);
        }
        // A node that lost only the controller has sent no signal, and reports the true exit.
        let has_node_failed = matches!(state, "NODE_FAIL" | "BOOT_FAIL") && self.report.is_none();
        if has_node_failed || logs("DUE TO NODE FAILURE") {
            return Some(Eviction::NodeLost);
        }
        if logs("exceeded memory limit") {
            return Some(Eviction::OutOfMemory);
        }
        // Each of the causes above can come with these words too.
        if state == "CANCELLED" || logs("CANCELLED AT") {
            return Some(Eviction::Cancelled);
        }
        // The kernel may have killed only a build, long before the agent ended for another reason.
        let is_crash = |report: &Exit| report.inferred || report.class == Some(FailureClass::Crash);
        let has_crashed = self.report.as_ref().is_none_or(is_crash);
        if has_crashed && (state == "OUT_OF_MEMORY" || logs("oom-kill") || logs("oom_kill")) {
            return Some(Eviction::OutOfMemory);
        }
        None
    }

    fn judge_eviction(&self, eviction: Eviction) -> Verdict {
        match eviction {
            Eviction::TimeLimit => Verdict::failed(
                FailureClass::Timeout,
                "it ran past its job's time limit; see slurm.time",
            ),
            Eviction::OutOfMemory => {
                Verdict::failed(FailureClass::Crash, "its job ran out of memory; see slurm.memory")
            }
            Eviction::Preempted => Verdict::new(ExitOutcome::Lost, "its job was pre-empted"),
            Eviction::NodeLost => Verdict::new(ExitOutcome::Lost, "its job's node was lost"),
            Eviction::Cancelled if self.is_halted => self.stopped(),
            Eviction::Cancelled => Verdict::cancelled("its job was cancelled from outside grid"),
        }
    }

    fn stopped(&self) -> Verdict {
        let place = if self.has_started { "" } else { " in the queue" };
        Verdict::cancelled(format!("it was stopped{place}"))
    }

    /// Why the agent never ran, unless it did.
    fn judge_failed_start(&self) -> Option<Verdict> {
        if let Some(refusal) = &self.refusal {
            return Some(Verdict::failed(FailureClass::Crash, &refusal.message));
        }
        if self.is_halted && !self.has_started {
            return Some(self.stopped());
        }
        if let Some(doubt) = &self.doubt
            && self.listed.is_none()
        {
            let reason = format!("its submission made no job: {doubt}");
            return Some(Verdict::new(ExitOutcome::Lost, reason));
        }
        if self.has_started {
            return None;
        }
        let mut clue = text::one_line(text::tail(&self.log, 500));
        if clue.is_empty() {
            clue = "the node must see the station and grid's tools at the same paths".into();
        }
        let listing = self.last_listing();
        let reason = format!("its job ended before the agent started, and {listing}: {clue}");
        Some(Verdict::failed(FailureClass::Crash, reason))
    }

    fn last_listing(&self) -> String {
        match &self.listed {
            Some(job) => format!("Slurm lists it as {} ({})", job.state, job.reason),
            None => "Slurm has forgotten why".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use grid_model::report::word;

    use super::*;

    fn judged(
        state: &str,
        log: &str,
        report: Option<(ExitOutcome, Option<FailureClass>)>,
    ) -> String {
        let evidence = Evidence {
            listed: (!state.is_empty())
                .then(|| ListedJob { state: state.into(), ..ListedJob::default() }),
            log: log.into(),
            report: report.map(|(outcome, class)| Exit { outcome, class, ..Exit::default() }),
            is_halted: log.contains("halted"),
            has_started: true,
            ..Evidence::default()
        };
        let lost = || Ok(Exit { outcome: ExitOutcome::Lost, inferred: true, ..Exit::default() });
        let exit = judge(evidence, lost).unwrap();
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
            assert_eq!(judged(state, log, report), expected, "{state} {log} {report:?}");
        }
    }
}
