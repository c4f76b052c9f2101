//! The model APIs: the variables that name each, and the only requests that get the user's key.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    OpenAi,
    Google,
}

#[derive(Debug, PartialEq)]
pub enum Route {
    /// It makes a model answer.
    Billed,
    Free,
}

impl std::str::FromStr for Api {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "anthropic" => Ok(Self::Anthropic),
            "openai" => Ok(Self::OpenAi),
            "google" => Ok(Self::Google),
            _ => Err("expected anthropic, openai or google"),
        }
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl Api {
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Google => "GEMINI_API_KEY",
        }
    }

    pub fn url_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
            Self::Google => "GOOGLE_GEMINI_BASE_URL",
        }
    }

    pub fn usual_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Google => "https://generativelanguage.googleapis.com",
        }
    }

    /// The header that carries a key, and what comes before the key in it.
    pub fn key_header(self) -> (&'static str, &'static str) {
        match self {
            Self::Anthropic => ("x-api-key", ""),
            Self::OpenAi => ("authorization", "Bearer "),
            Self::Google => ("x-goog-api-key", ""),
        }
    }

    /// `None` for anything but a model request. The path follows the base address.
    pub fn route(self, method: &str, path: &str) -> Option<Route> {
        let of_a_model = |prefix: &str| {
            path.strip_prefix(prefix)
                .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('/').is_some_and(is_name))
        };
        match (self, method, path) {
            (Self::Anthropic, "POST", "/v1/messages")
            | (Self::OpenAi, "POST", "/responses" | "/responses/compact" | "/chat/completions") => {
                Some(Route::Billed)
            }
            (Self::Anthropic, "POST", "/v1/messages/count_tokens") => Some(Route::Free),
            (Self::Anthropic, "GET", _) => of_a_model("/v1/models").then_some(Route::Free),
            (Self::OpenAi, "GET", _) => of_a_model("/models").then_some(Route::Free),
            (Self::Google, "POST", _) => match model_and_verb(path)?.1 {
                "generateContent" | "streamGenerateContent" => Some(Route::Billed),
                verb => (verb == "countTokens").then_some(Route::Free),
            },
            _ => None,
        }
    }
}

/// Google's API names both in the path.
pub(super) fn model_and_verb(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix("/v1beta/models/")?.split_once(':').filter(|(model, _)| is_name(model))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_added_to_model_requests_only() {
        assert_eq!(Api::Anthropic.route("POST", "/v1/messages"), Some(Route::Billed));
        assert_eq!(Api::Anthropic.route("GET", "/v1/models/claude-x.1"), Some(Route::Free));
        assert_eq!(
            Api::Google.route("POST", "/v1beta/models/gemini-3:streamGenerateContent"),
            Some(Route::Billed)
        );
        for path in [
            "/v1/files",
            "/files",
            "/v1/messages/batches",
            "/v1/messages/../files",
            "/v1/models/..",
            "/v1/models/%2e%2e",
            "//v1/messages",
            "/models/../files",
            "/responses/id",
            "/v1beta/models/../files:generateContent",
            "/v1beta/models/gemini-3:batchGenerateContent",
        ] {
            for api in [Api::Anthropic, Api::OpenAi, Api::Google] {
                assert_eq!(
                    (api.route("POST", path), api.route("GET", path)),
                    (None, None),
                    "{path}"
                );
            }
        }
    }
}
