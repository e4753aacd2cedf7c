//! The schemas of the settings' values, for editors. Every value that grid accepts passes them, but
//! grid's own parser checks more.

use super::rule::Rule;
use super::values::{
    Count, Dollars, Jobs, Memory, NonZeroPeriod, Period, Prefix, RefName, Template,
};
use crate::schema;

/// Stands for a `ByteSize`.
pub(super) enum Size {}

/// Stands for the value of an environment variable.
pub(super) enum Variable {}

schema!(Size, { "type": ["string", "integer"], "pattern": r"^[0-9.]+ *[A-Za-z]* *$", "minimum": 0 });
schema!(Variable, { "type": ["string", "integer", "boolean"] });
// Zero needs no unit.
schema!(Period, {
    "type": ["string", "integer"], "pattern": r"^\s*(0|[0-9].*[^0-9\s])\s*$", "minimum": 0, "maximum": 0
});
schema!(NonZeroPeriod, { "type": "string", "pattern": r"^\s*[0-9].*[^0-9\s]\s*$" });
schema!(Jobs, { "type": "integer", "minimum": 1, "maximum": 1024 });
schema!(Count, { "type": "integer", "minimum": 1, "maximum": 1_000_000_000 });
schema!(Memory, { "type": "string", "pattern": r"^\s*[0-9.]+ *[A-Za-z]+\s*$" });
schema!(Dollars, { "type": "number", "exclusiveMinimum": 0, "maximum": 1_000_000 });
schema!(Prefix, { "type": "string", "pattern": r"^[^\s/]*[^\s/-]$", "maxLength": 64 });
schema!(RefName, { "type": "string", "pattern": r"^[^\s~^:?*-][^\s~^:?*]*$" });
schema!(Template, { "type": "string" });
schema!(Rule, { "type": "string", "minLength": 1 });
