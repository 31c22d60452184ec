//! The `[events]` table.

use http::Uri;

use super::Parsed;
use crate::policy::WebhookSettings;
use crate::policy::document::Node;

pub(super) fn webhook(node: Node) -> Parsed<Option<WebhookSettings>> {
    let mut fields = node.fields(&["webhook_url", "secret_env"])?;
    match (fields.read("webhook_url", |node| node.parse(url))?, fields.read("secret_env", Node::variable_name)?) {
        (Some(url), Some(secret_env)) => Ok(Some(WebhookSettings { url, secret_env })),
        (None, None) => Ok(None),
        (Some(_), None) => Err(fields.place.problem("a webhook is signed; add secret_env = \"WEBHOOK_SECRET\"")),
        (None, Some(_)) => Err(fields.place.problem("`secret_env` signs a webhook; add its `webhook_url`")),
    }
}

fn url(text: &str) -> Result<Uri, &'static str> {
    const ADVICE: &str = "write a URL such as \"https://billing.example.com/hooks/sluicegate\"";
    let url: Uri = text.parse().map_err(|_| ADVICE)?;
    let authority = url.authority().filter(|_| matches!(url.scheme_str(), Some("https" | "http"))).ok_or(ADVICE)?;
    if authority.as_str().contains('@') {
        return Err("write the URL without a user or password; the receiver knows us by the signature");
    }
    // A port that is no number would be passed over, and the events sent to the default one.
    let has_sound_port = authority.as_str() == authority.host() || authority.port_u16().is_some_and(|port| port > 0);
    if authority.host().is_empty() || !has_sound_port { Err(ADVICE) } else { Ok(url) }
}
