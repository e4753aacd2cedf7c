//! JSON Schemas for the types that check their own values, and so cannot derive one.

/// Implements `JsonSchema` for a type from a literal schema. `Type as "Name"` names the definition.
#[macro_export]
macro_rules! schema {
    ($type:ident, $schema:tt) => {
        $crate::schema!($type as stringify!($type), $schema);
    };
    ($type:ident as $name:expr, $schema:tt) => {
        impl ::schemars::JsonSchema for $type {
            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut ::schemars::SchemaGenerator) -> ::schemars::Schema {
                ::schemars::json_schema!($schema)
            }
        }
    };
}

/// Stands for a `jiff::Timestamp` in a schema.
pub enum TimestampSchema {}

// The published schemas know this definition as `Moment`.
schema!(TimestampSchema as "Moment", { "type": "string", "format": "date-time" });
