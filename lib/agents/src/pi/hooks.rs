//! Pi has no hooks of its own, so grid gives it an extension that calls grid-hook.

use anyhow::{Result, bail};
use grid_model::{Code, derived_name};
use grid_sys::store;
use serde_json::{Value, json};

use crate::hooks::{HookSetup, Hooks};

const EXTENSION: &str = include_str!("grid.ts");
/// The string in the extension that is replaced by the path of grid-hook.
const PROGRAM_PLACEHOLDER: &str = r#""grid-hook""#;

pub(super) struct PiHooks;

impl Hooks for PiHooks {
    fn arguments(&self, setup: &HookSetup) -> Result<Vec<String>> {
        let source = extension_source(setup.program);
        let path = setup.cache.join(format!("grid-{}.ts", derived_name(&[&source], 12)));
        let is_cached = std::fs::read_to_string(&path).is_ok_and(|cached| cached == source);
        if !is_cached {
            store::write_private(&path, source.as_bytes())?;
        }
        Ok(vec!["--extension".into(), path.to_string_lossy().into()])
    }

    fn file(&self) -> &'static str {
        ".pi/extensions/grid.ts"
    }

    fn edit(&self, text: Option<&str>, program: Option<&str>) -> Result<Option<String>> {
        // The first line marks a file as grid's own.
        if let Some(text) = text
            && text.lines().next() != EXTENSION.lines().next()
        {
            bail!(Code::PathOccupied.error("it is not grid's extension"));
        }
        Ok(program.map(extension_source))
    }

    fn verdict(&self, denial: Option<&str>) -> Option<Value> {
        denial.map(|reason| json!({ "block": true, "reason": reason }))
    }
}

fn extension_source(program: &str) -> String {
    EXTENSION.replacen(PROGRAM_PLACEHOLDER, &json!(program).to_string(), 1)
}
