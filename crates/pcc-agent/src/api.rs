//! Describes the model APIs: the variables that name each, and the only requests to which the user's key is added.

/// A vendor's model API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModelApi {
    Anthropic,
    OpenAi,
    Google,
}

/// The kind of a request that may have the user's key.
#[derive(Debug, PartialEq)]
pub enum Route {
    /// The request makes a model answer, and so costs money.
    Billed,
    /// The request only lists models or counts tokens.
    Free,
}

impl std::str::FromStr for ModelApi {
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

/// Whether a part of a path is a plain name, which cannot lead to another endpoint as `..` or an escape could.
fn is_model_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

impl ModelApi {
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

    pub fn default_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Google => "https://generativelanguage.googleapis.com",
        }
    }

    /// Returns the header that carries a key, and what comes before the key in it.
    pub fn key_header(self) -> (&'static str, &'static str) {
        match self {
            Self::Anthropic => ("x-api-key", ""),
            Self::OpenAi => ("authorization", "Bearer "),
            Self::Google => ("x-goog-api-key", ""),
        }
    }

    /// Classifies a request, whose path follows the base address. Returns `None` for anything but a model request.
    pub fn route(self, method: &str, path: &str) -> Option<Route> {
        let is_model_path = |prefix: &str| {
            path.strip_prefix(prefix).is_some_and(|rest| {
                rest.is_empty() || rest.strip_prefix('/').is_some_and(is_model_name)
            })
        };
        match (self, method, path) {
            (Self::Anthropic, "POST", "/v1/messages")
            | (Self::OpenAi, "POST", "/responses" | "/responses/compact" | "/chat/completions") => {
                Some(Route::Billed)
            }
            (Self::Anthropic, "POST", "/v1/messages/count_tokens") => Some(Route::Free),
            (Self::Anthropic, "GET", _) if is_model_path("/v1/models") => Some(Route::Free),
            (Self::OpenAi, "GET", _) if is_model_path("/models") => Some(Route::Free),
            (Self::Google, "POST", _) => match google_model_and_method(path)? {
                (_, "generateContent" | "streamGenerateContent") => Some(Route::Billed),
                (_, "countTokens") => Some(Route::Free),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Splits a path of Google's API, such as `/v1beta/models/MODEL:generateContent`, into the model and the method.
pub(super) fn google_model_and_method(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix("/v1beta/models/")?.split_once(':').filter(|(model, _)| is_model_name(model))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_added_to_model_requests_only() {
        assert_eq!(ModelApi::Anthropic.route("POST", "/v1/messages"), Some(Route::Billed));
        assert_eq!(ModelApi::Anthropic.route("GET", "/v1/models/claude-x.1"), Some(Route::Free));
        assert_eq!(
            ModelApi::Google.route("POST", "/v1beta/models/gemini-3:streamGenerateContent"),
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
            for api in [ModelApi::Anthropic, ModelApi::OpenAi, ModelApi::Google] {
                assert_eq!(
                    (api.route("POST", path), api.route("GET", path)),
                    (None, None),
                    "{path}"
                );
            }
        }
    }
}
