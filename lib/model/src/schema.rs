//! JSON Schemas for the types that check their own values, and so cannot derive one.

/// Gives a type the schema that is written out after it.
#[macro_export]
macro_rules! schema {
    ($type:ident, $schema:tt) => {
        impl ::schemars::JsonSchema for $type {
            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut ::schemars::SchemaGenerator) -> ::schemars::Schema {
                ::schemars::json_schema!($schema)
            }
        }
    };
}

/// Stands for a `jiff::Timestamp` in a schema.
pub enum Moment {}

schema!(Moment, { "type": "string", "format": "date-time" });
