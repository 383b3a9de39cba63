//! The servers of the `http` block, and the settings that are the whole server's here.

use crate::document::{Section, Settings, Value};
use crate::locations::Locations;
use crate::notes::Problem;
use crate::route::Server;
use crate::scope::{self, Context, Scope};
use crate::site::{self, Draft, Listener, Trust};
use crate::syntax::Directive;
use crate::{layout, log, tree};
use std::collections::HashSet;

/// The default of `limits.buffer_files`.
const BUFFER_FILES: u64 = 1 << 30;

pub fn translate(context: &Context<'_>, trust: &mut Trust, settings: &mut Settings) -> Vec<Draft> {
    let (top, notes) = (Scope(vec![context.main]), context.notes);
    let blocks = context
        .main
        .all("http")
        .map(|it| top.with(it))
        .chain([top.clone()]);
    let servers: Vec<_> = blocks
        .flat_map(|outer| outer.own().all("server").map(move |it| outer.with(it)))
        .collect();
    let (mut listeners, mut results) = (Vec::new(), Vec::new());
    for server in &servers {
        each_location(server, &mut |scope| trust.add(scope, notes));
        results.push(trust.add_senders(server, notes));
        listeners.push(site::listeners(server.own(), notes));
    }
    // One `ssl` on an address counts for all of its servers.
    let with_tls = servers
        .iter()
        .zip(&listeners)
        .flat_map(|(server, all)| all.iter().filter(|it| it.has_tls || server.is_on("ssl")));
    let with_tls: HashSet<_> = with_tls.map(|it| it.address).collect();

    let mut drafts = Vec::new();
    for ((scope, listeners), result) in servers.iter().zip(listeners).zip(results) {
        let lines = scope.own().all("server_name");
        let names = site::names(
            lines.flat_map(|line| line.args.iter().map(move |it| (it.as_str(), line))),
            notes,
        );
        let (secure, plain): (Vec<_>, Vec<_>) = listeners
            .into_iter()
            .partition(|it| with_tls.contains(&it.address));
        for (listeners, has_tls) in [(secure, true), (plain, false)]
            .into_iter()
            .filter(|it| !it.0.is_empty())
        {
            let section = result
                .clone()
                .and_then(|()| section(context, scope, trust, &listeners, has_tls));
            drafts.push(Draft::new(
                context,
                scope.own(),
                section,
                has_tls,
                listeners,
                names.clone(),
            ));
        }
    }

    log::translate(context, &servers, settings);
    match context.main.all("user").last() {
        Some(user) => settings.set("user", user.arg(0)),
        None => notes.differs(
            context
                .main
                .problem("no `user` is named; set one, or a server that root starts stays root"),
        ),
    }
    let has_quic = servers
        .iter()
        .flat_map(|it| it.own().all("listen"))
        .any(|it| it.has("quic") || it.has("http3"));
    if !with_tls.is_empty() && !has_quic {
        settings.set("http3", false);
    }
    allow_large_bodies(&servers, settings);
    drafts
}

fn section<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
    trust: &Trust,
    listeners: &[Listener],
    has_tls: bool,
) -> Result<Section, Problem> {
    let settings = if has_tls {
        site::tls_settings(context, scope)?
    } else {
        Settings::one("tls", false)
    };
    let mut section = Section {
        settings,
        ..Section::default()
    };
    if let Some(reject) = scope.unless_off("ssl_reject_handshake").filter(|_| has_tls) {
        context.notes.differs(reject.problem(
            "these clients get 403; `refuse_unknown_names = true` would refuse their handshakes",
        ));
        section.settings.set("deny", "all");
        return Ok(section);
    }
    let mut directives: Vec<&Directive> = Vec::new();
    each_block(scope.own(), &mut |block| {
        directives.extend(block.children())
    });
    let port = listeners[0].address.port();
    let mut server = Server {
        context,
        scope: scope.clone(),
        locations: Locations::new(context, scope)?,
        trust,
        has_tls,
        port: listeners
            .iter()
            .all(|it| it.address.port() == port)
            .then_some(port),
        directives,
        entered: HashSet::new().into(),
        is_entered_complete: false,
    };
    if server.has("internal") {
        tree::entries(&server)?;
    }
    server.is_entered_complete = true;
    layout::arrange(&server, tree::entries(&server)?, &mut section);
    Ok(section)
}

/// Buffered bodies share a limit, which must have room for the largest that a site takes.
fn allow_large_bodies(servers: &[Scope<'_>], settings: &mut Settings) {
    let mut largest = 0;
    for server in servers {
        each_location(server, &mut |scope| {
            largest = largest.max(
                scope
                    .value("client_max_body_size")
                    .and_then(scope::bytes)
                    .unwrap_or_default(),
            );
        });
    }
    if largest > BUFFER_FILES / 2 {
        settings.set(
            "limits.buffer_files",
            Value::Bytes(largest.saturating_mul(2)),
        );
    }
}

fn each_location<'a>(scope: &Scope<'a>, visit: &mut dyn FnMut(&Scope<'a>)) {
    visit(scope);
    (scope.own().all("location")).for_each(|inner| each_location(&scope.with(inner), visit));
}

fn each_block<'a>(block: &'a Directive, visit: &mut dyn FnMut(&'a Directive)) {
    visit(block);
    block
        .children()
        .iter()
        .for_each(|inner| each_block(inner, visit));
}
