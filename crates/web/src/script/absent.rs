//! In place of scripts, for a build without Lua.

use super::ScriptSettings;
use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::handlers::RouteHandler;
use crate::headers::Downstream;
use anyhow::{Result, bail};
use manyshake_http::{Cause, Request, Response};
use manyshake_net::ConnectionInfo;
use std::fmt;
use std::sync::Arc;

/// There is none.
pub enum RouteScript {}

impl RouteScript {
    /// Fails.
    pub fn new(_: ScriptSettings, _: Arc<String>) -> Result<Self> {
        bail!("`script` needs Lua, which this build lacks; build it with the cargo feature `lua`")
    }

    pub(crate) async fn run(
        &self,
        _: &RouteHandler,
        _: &WebContext,
        _: (&ConnectionInfo, &Downstream),
        _: &mut Request,
        _: &mut FilteredClient<'_>,
    ) -> Option<()> {
        match *self {}
    }
}

impl fmt::Display for RouteScript {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

#[derive(Default)]
pub struct Interpreters {}

impl Interpreters {
    pub fn clear(&self) {}
}

pub enum ResponseScript {}

impl ResponseScript {
    pub fn run(self, _: &mut Response) -> Result<(), Cause> {
        match self {}
    }
}
