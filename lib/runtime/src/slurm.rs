//! Slurm's commands, and the one listing of its jobs that a whole station shares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use grid_model::{Code, Problem, Versioned, derived_name, time};
use grid_station::{Station, host};
use grid_sys::{Env, Lock, Run, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Starts the name of each of grid's jobs.
pub(crate) const JOB_PREFIX: &str = "grid-";
/// All that Slurm's commands get of the caller's environment. Other variables would change what
/// they list.
pub(crate) const VARIABLES: [&str; 3] = ["SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH"];
/// The variables that tell an agent which share of the node it has.
pub(crate) const AGENT_VARIABLES: [&str; 4] =
    ["SLURM_JOB_ID", "SLURM_CPUS_PER_TASK", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

/// How Slurm's commands say that they lost contact with the controller, which may have acted all
/// the same.
const LOST_CONTACT: [&str; 5] =
    ["timed out", "Zero Bytes", "send failure", "receive failure", "shutdown failure"];
/// How they report other faults that end by themselves.
const TEMPORARY: [&str; 5] =
    ["Unable to contact", "did not finish within", "temporarily", "MaxSubmit", "standby mode"];

/// Whether a command's complaint leaves open what the controller did.
pub(crate) fn has_lost_contact(complaint: &str) -> bool {
    LOST_CONTACT.iter().any(|words| complaint.contains(words))
}

/// The error for a command's complaint. Its code says whether waiting can mend it.
pub(crate) fn problem(message: String) -> Problem {
    if has_lost_contact(&message) || TEMPORARY.iter().any(|words| message.contains(words)) {
        Code::SlurmUnavailable
            .error(message)
            .hint("try again later; `scontrol ping` asks the controller")
    } else {
        Code::SlurmFailed.error(message).hint("see `sinfo`, and the table [slurm] of the settings")
    }
}

/// Runs a command, and returns its output or else its complaint.
fn output_of(run: Run) -> Result<String, String> {
    let output = run.checked(Code::SlurmFailed).map_err(|error| Problem::of(&error).message)?;
    Ok(output.text())
}

/// Where a job was submitted. It is part of the plan, so any tool asks the same cluster, whatever
/// its own PATH and settings are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cluster {
    bin: PathBuf,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) poll: Duration,
    pub(crate) timeout: Duration,
}

/// A line of `squeue`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedJob {
    pub(crate) id: u64,
    pub(crate) state: String,
    pub(crate) reason: String,
}

/// One answer of `squeue`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) asked: Timestamp,
    answered: Timestamp,
    /// The jobs by name. An error says why there was no answer.
    pub(crate) jobs: Result<BTreeMap<String, ListedJob>, String>,
}

impl Versioned for Listing {
    const VERSION: u64 = 1;
}

impl Listing {
    fn is_fresh(&self, max_age: Duration) -> bool {
        // A failure is kept for as long as it took. Otherwise each of many jobs would wait for a
        // dead controller in turn.
        let max_age = match self.jobs {
            Ok(_) => max_age,
            Err(_) => max_age.max(time::since(self.asked, self.answered)),
        };
        let now = Timestamp::now();
        self.answered <= now && time::since(self.answered, now) < max_age
    }
}

impl Cluster {
    pub(crate) fn find(station: &Station) -> Result<Self> {
        let sbatch = station.env.which("sbatch", &station.home).ok_or_else(|| {
            Code::ProgramMissing
                .error("sbatch was not found")
                .hint("put Slurm's commands on PATH, or use the subprocess provider")
        })?;
        let value = |name: &str| Some((name.into(), station.env.get(name)?.to_str()?.into()));
        Ok(Self {
            bin: sbatch.with_file_name(""),
            variables: VARIABLES.into_iter().filter_map(value).collect(),
            poll: station.settings.slurm.poll.0,
            timeout: station.settings.slurm.timeout.0,
        })
    }

    pub(crate) fn command(&self, program: &str, mut env: Env) -> Run {
        for (name, value) in &self.variables {
            env.set(name, value);
        }
        Run::new(self.bin.join(program), Path::new("/"), env, self.timeout)
    }

    pub(crate) fn cancel(&self, name: &str) -> Result<()> {
        let scancel = self.command("scancel", Env::default());
        output_of(scancel.args(["--me", &format!("--name={name}")])).map_err(problem)?;
        Ok(())
    }

    /// The jobs that grid has submitted for this user, with those that Slurm still remembers after their end.
    pub(crate) fn list_jobs(&self) -> Result<BTreeMap<String, ListedJob>, String> {
        let squeue = self.command("squeue", Env::default());
        let options = ["--me", "--all", "--noheader", "--states=all", "--format=%A|%T|%j|%r"];
        Ok(parse(&output_of(squeue.args(options))?))
    }

    /// A listing no older than `max_age`. Callers that come while one asks Slurm wait for its answer.
    pub(crate) fn listing(&self, home: &Path, max_age: Duration) -> Result<Listing> {
        // Each host keeps its own listing, since the times in it are by that host's clock.
        let key = serde_json::to_string(&(host::name(), &self.bin, &self.variables))?;
        let path = home.join(format!("slurm/{}.json", derived_name(&[&key], 12)));
        let known = || store::read_cache::<Listing>(&path).filter(|known| known.is_fresh(max_age));
        if let Some(listing) = known() {
            return Ok(listing);
        }
        let _asking = Lock::take(&path.with_extension("lock"))?;
        Ok(known().unwrap_or_else(|| {
            let asked = Timestamp::now();
            let jobs = self.list_jobs();
            let listing = Listing { asked, answered: Timestamp::now(), jobs };
            let _ = store::write_cache(&path, &listing);
            listing
        }))
    }
}

/// Should `sbatch` have sent a job twice, the one that has not ended stands for both.
fn parse(listing: &str) -> BTreeMap<String, ListedJob> {
    let mut jobs = BTreeMap::<String, ListedJob>::new();
    for line in listing.lines() {
        let [id, state, name, reason] = line.splitn(4, '|').collect::<Vec<_>>()[..] else {
            continue;
        };
        if let Ok(id) = id.parse()
            && name.starts_with(JOB_PREFIX)
            && jobs.get(name).is_none_or(ListedJob::has_ended)
        {
            jobs.insert(name.into(), ListedJob { id, state: state.into(), reason: reason.into() });
        }
    }
    jobs
}

impl ListedJob {
    /// A state that this version does not know does not count as an end.
    pub(crate) fn has_ended(&self) -> bool {
        "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
            .split(' ')
            .any(|end| self.state == end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_grids_jobs_are_kept_and_a_live_one_outranks_its_twin() {
        let jobs = parse(
            "7|COMPLETED|grid-a|None\n8|RUNNING|grid-a|None\n9|FAILED|grid-a|None\n\
             10|PENDING|grid-b|ReqNodeNotAvail, May be reserved|x\n11|RUNNING|other\nname|None\n\
             12|RUNNING|mine|None\n",
        );
        let told = jobs.iter().map(|(name, job)| format!("{name} {} {}", job.id, job.reason));
        assert_eq!(
            told.collect::<Vec<_>>(),
            ["grid-a 8 None", "grid-b 10 ReqNodeNotAvail, May be reserved|x"]
        );
    }
}
