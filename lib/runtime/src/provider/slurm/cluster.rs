//! Slurm's commands, and the one listing of its jobs that a whole station shares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use grid_model::{Code, Problem, derived_name, time};
use grid_station::{Station, host};
use grid_sys::{Env, Lock, Run, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Starts the name of each of grid's jobs.
pub(super) const PREFIX: &str = "grid-";
/// All that Slurm's commands get of the caller's environment. Others would change what they list.
pub(crate) const VARIABLES: [&str; 3] = ["SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH"];

/// How Slurm's commands say that they lost touch with the controller, which may have acted all the same.
pub(super) const DOUBTS: [&str; 5] =
    ["timed out", "Zero Bytes", "send failure", "receive failure", "shutdown failure"];
const PASSING: [&str; 5] =
    ["Unable to contact", "did not finish within", "temporarily", "MaxSubmit", "standby mode"];

/// The error for a command's complaint, by whether waiting can mend it.
pub(super) fn problem(message: String) -> Problem {
    if PASSING.iter().chain(&DOUBTS).any(|words| message.contains(words)) {
        Code::SlurmUnavailable
            .error(message)
            .hint("try again later; `scontrol ping` asks the controller")
    } else {
        Code::SlurmFailed.error(message).hint("see `sinfo`, and the table [slurm] of the settings")
    }
}

fn answer(run: Run) -> Result<String, String> {
    let output = run.checked(Code::SlurmFailed).map_err(|error| Problem::of(&error).message)?;
    Ok(output.text())
}

/// Where a job was submitted. It is part of the plan, so any tool asks the same cluster, whatever
/// its own PATH and settings are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cluster {
    bin: PathBuf,
    pub(super) variables: BTreeMap<String, String>,
    pub(super) poll: Duration,
    pub(super) timeout: Duration,
}

/// A line of `squeue`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Listed {
    pub(super) id: u64,
    pub(super) state: String,
    pub(super) reason: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Listing {
    pub(super) asked: Timestamp,
    answered: Timestamp,
    /// By name. An error says why there was no answer.
    pub(super) jobs: Result<BTreeMap<String, Listed>, String>,
}

impl grid_model::Versioned for Listing {
    const VERSION: u64 = 1;
}

impl Listing {
    fn is_fresh(&self, most: Duration) -> bool {
        // Else each of many jobs would wait for a dead controller in turn.
        let took = self.jobs.is_err().then(|| time::since(self.asked, self.answered));
        let now = Timestamp::now();
        self.answered <= now && time::since(self.answered, now) < most.max(took.unwrap_or_default())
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

    pub(super) fn command(&self, program: &str, mut env: Env) -> Run {
        self.variables.iter().for_each(|(name, value)| env.set(name, value));
        Run::new(self.bin.join(program), Path::new("/"), env, self.timeout)
    }

    pub(super) fn cancel(&self, name: &str) -> Result<()> {
        let scancel = self.command("scancel", Env::default());
        Ok(answer(scancel.args(["--me", &format!("--name={name}")])).map(drop).map_err(problem)?)
    }

    /// This user's jobs of grid, with those that Slurm still remembers after their end.
    pub(super) fn ask(&self) -> Result<BTreeMap<String, Listed>, String> {
        let squeue = self.command("squeue", Env::default());
        let options = ["--me", "--all", "--noheader", "--states=all", "--format=%A|%T|%j|%r"];
        Ok(parse(&answer(squeue.args(options))?))
    }

    /// An answer that is at most that old. Those who come while one asks wait for its answer.
    pub(super) fn listing(&self, home: &Path, most: Duration) -> Result<Listing> {
        // Each host keeps its own, since the times in it are by that host's clock.
        let key = serde_json::to_string(&(host::name(), &self.bin, &self.variables))?;
        let path = home.join(format!("slurm/{}.json", derived_name(&[&key], 12)));
        let known = || store::read_cache::<Listing>(&path).filter(|known| known.is_fresh(most));
        if let Some(listing) = known() {
            return Ok(listing);
        }
        let _asking = Lock::take(&path.with_extension("lock"))?;
        Ok(known().unwrap_or_else(|| {
            let asked = Timestamp::now();
            let jobs = self.ask();
            let listing = Listing { asked, answered: Timestamp::now(), jobs };
            let _ = store::write_cache(&path, &listing);
            listing
        }))
    }
}

/// Should `sbatch` have sent a job twice, the one that has not ended stands for both.
fn parse(listing: &str) -> BTreeMap<String, Listed> {
    let mut jobs = BTreeMap::<String, Listed>::new();
    for line in listing.lines() {
        let [id, state, name, reason] = line.splitn(4, '|').collect::<Vec<_>>()[..] else {
            continue;
        };
        if let Ok(id) = id.parse()
            && name.starts_with(PREFIX)
            && jobs.get(name).is_none_or(Listed::has_ended)
        {
            jobs.insert(name.into(), Listed { id, state: state.into(), reason: reason.into() });
        }
    }
    jobs
}

impl Listed {
    /// A state that this version does not know is no end.
    pub(super) fn has_ended(&self) -> bool {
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
