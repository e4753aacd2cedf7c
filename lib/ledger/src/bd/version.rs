//! The versions of bd that grid works with.

use grid_model::{Code, Problem, ProgramVersion};

const OLDEST: ProgramVersion = ProgramVersion(0, 62, 0);

/// With a server, this version imports `.beads/issues.jsonl` over the database before each write.
/// That file is behind the database, so the import can undo a claim.
const IMPORTS_STALE_EXPORT: ProgramVersion = ProgramVersion(1, 0, 4);

pub(super) fn ensure_not_too_old(version: &str) -> Result<(), Problem> {
    if ProgramVersion::find_in(version).is_some_and(|found| found < OLDEST) {
        return Err(Code::LedgerFailed
            .error(format!("bd {version} is too old"))
            .hint(format!("install bd {OLDEST} or later")));
    }
    Ok(())
}

pub(super) fn ensure_safe_with_server(version: &str) -> Result<(), Problem> {
    if ProgramVersion::find_in(version) == Some(IMPORTS_STALE_EXPORT) {
        let message = format!(
            "bd {version} in server mode imports a stale issues.jsonl before each write, \
             which can undo a claim"
        );
        return Err(Code::LedgerFailed.error(message).hint("install bd 1.0.5 or later"));
    }
    Ok(())
}
