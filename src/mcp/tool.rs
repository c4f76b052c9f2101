//! One MCP tool: its name, what it is for, the type of its arguments, and the function that it calls.

use pcc_core::error::{Error, Kind, Result};
use rmcp::model::{JsonObject, ToolAnnotations};
use rmcp::schemars::{self, JsonSchema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Caller;
use crate::logging;

/// What a tool may touch.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// It only reads this repository's state.
    Reads,
    /// It acts for the caller's own session, and changes no file.
    Session,
    /// It works on the host's files, and is not offered to a sandbox.
    Host,
}

type Call = Box<dyn Fn(&Caller, Value) -> Result<Value> + Send>;

pub struct Tool {
    pub name: &'static str,
    pub reach: Reach,
    /// Whether `tools/list` includes it. Every listed tool takes up room in each agent's context.
    pub is_listed: bool,
    description: &'static str,
    schema: fn() -> JsonObject,
    call: Call,
}

/// The arguments of a tool that takes none.
#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
pub struct Nothing {}

fn schema<A: JsonSchema>() -> JsonObject {
    // Some clients follow no references.
    let settings = schemars::generate::SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true);
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<A>()
        .as_object()
        .cloned()
        .unwrap_or_default();
    schema.retain(|key, _| ["type", "properties", "required"].contains(&&**key));

    let repo_path = json!({ "type": "string", "description": "A folder of the repository, if not the current one" });
    schema.entry("properties").or_insert(json!({}))["repo_path"] = repo_path;
    schema
}

impl Tool {
    pub fn new<A: DeserializeOwned + JsonSchema + 'static, R: Serialize + 'static>(
        name: &'static str,
        reach: Reach,
        description: &'static str,
        call: fn(&Caller, A) -> Result<R>,
    ) -> Self {
        let call = move |caller: &Caller, arguments| {
            let invalid_arguments = |error| {
                Error::usage(format!("the arguments do not fit {name}: {error}"))
                    .hint("see its input schema")
            };
            call(caller, serde_json::from_value(arguments).map_err(invalid_arguments)?)
                .map(|report| json!(report))
        };
        Self {
            name,
            reach,
            is_listed: true,
            description,
            schema: schema::<A>,
            call: Box::new(call),
        }
    }

    /// Creates a tool that can be called, and that `tools/list` leaves out.
    pub fn unlisted<A: DeserializeOwned + JsonSchema + 'static, R: Serialize + 'static>(
        name: &'static str,
        reach: Reach,
        call: fn(&Caller, A) -> Result<R>,
    ) -> Self {
        Self { is_listed: false, ..Self::new(name, reach, "", call) }
    }

    pub fn describe(&self) -> rmcp::model::Tool {
        rmcp::model::Tool::new(self.name, self.description, (self.schema)())
            .annotate(ToolAnnotations::new().read_only(self.reach == Reach::Reads))
    }

    pub fn call(&self, caller: &Caller, mut arguments: JsonObject) -> Result<Value> {
        // Models write null for what they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let caller = match arguments.remove("repo_path") {
            None => caller.clone(),
            Some(Value::String(path)) => caller.in_repository(&path)?,
            // Ignoring it would act on another repository than the one that was meant.
            Some(other) => {
                return Err(
                    Error::usage(format!("repo_path is {other}")).hint("give one folder, as text")
                );
            }
        };

        // The agent gets every error, and may never mention it. The user hears of those that are not its own mistake.
        let result = (self.call)(&caller, Value::Object(arguments));
        if let Err(error) = &result
            && error.kind == Kind::Environment
        {
            logging::record_failure_in(&caller.dir, &format!("{}: {}", self.name, error.message));
        }
        result
    }
}
