//! The options that name a service.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use ratetwin::{Service, Subject};

use crate::arguments::duration;

const HEADING: &str = "A service, with no adapter";

#[derive(Args)]
pub(crate) struct ServiceOptions {
    /// A route on loopback; with a command, {port} stands for a free port, which is also in PORT
    #[arg(long, value_name = "URL", requires_all = ["limit", "window"], help_heading = HEADING)]
    url: Option<String>,
    /// How many requests it is meant to allow each caller in a window
    #[arg(long, value_name = "N", requires = "url", help_heading = HEADING)]
    limit: Option<u64>,
    /// The window, such as 10s, 1m or 1d
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "url", help_heading = HEADING)]
    window: Option<Duration>,
    /// What tells callers apart: address, forwarded-for, header:NAME, query:NAME, template (each {key} in
    /// the URL, headers and body) or none [default: address]
    #[arg(long, value_name = "KIND", requires = "url", help_heading = HEADING)]
    key: Option<String>,
    /// How many requests a rested caller may make at once [default: the limit]
    #[arg(long, value_name = "N", requires = "url", help_heading = HEADING)]
    bucket_size: Option<u64>,
    /// How long a refusal bars its caller
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "url", help_heading = HEADING)]
    block: Option<Duration>,
    /// The statuses that are refusals, such as 403,429; 444 is a closed connection [default: 429]
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "url", help_heading = HEADING)]
    refused_status: Vec<u16>,
    /// The statuses besides 2xx and 3xx that have passed the limiter, such as a login's 401
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "url", help_heading = HEADING)]
    admitted_status: Vec<u16>,
    /// The requests' method [default: GET, or POST with a body]
    #[arg(long, value_name = "METHOD", requires = "url", help_heading = HEADING)]
    method: Option<String>,
    /// A header for each request, as 'Name: value'; may be repeated. Secrets are kept out of reports
    #[arg(long, value_name = "HEADER", requires = "url", help_heading = HEADING)]
    header: Vec<String>,
    /// Each request's body, sent as JSON if it is JSON and otherwise as a form
    #[arg(long, value_name = "TEXT", requires = "url", help_heading = HEADING)]
    body: Option<String>,
}

impl ServiceOptions {
    /// The service, if one is named. `command` starts it, unless that is empty.
    pub(crate) fn subject(&self, command: &[OsString]) -> Result<Option<Subject>, String> {
        let (Some(url), Some(limit), Some(window)) = (&self.url, self.limit, self.window) else {
            return Ok(None);
        };
        let mut service = Service::new(url, limit, window).admitted_status(self.admitted_status.clone());
        service = self.key.iter().fold(service, Service::key);
        service = self.bucket_size.into_iter().fold(service, Service::bucket_size);
        service = self.block.into_iter().fold(service, Service::block);
        service = self.method.iter().fold(service, Service::method);
        service = self.body.iter().fold(service, Service::body);
        for (nth, header) in (1..).zip(&self.header) {
            // It may be a secret, so it is not quoted.
            let (name, value) =
                header.split_once(':').ok_or_else(|| format!("--header {nth} must be 'Name: value'"))?;
            service = service.header(name, value);
        }
        if !self.refused_status.is_empty() {
            service = service.refused_status(self.refused_status.clone());
        }
        if !command.is_empty() {
            service = service.command(command);
        }
        service.subject().map(Some).map_err(|error| error.to_string())
    }
}
