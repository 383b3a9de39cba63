//! `manyshake explain`.

mod request;

use crate::load::{Loaded, Service};
use crate::snapshot::Snapshot;
use anyhow::{Result, bail};
use clap::Args;
use manyshake_config::listeners::ListenerKind;
use manyshake_config::tls::TlsMode;
use manyshake_config::{Config, ServeFlags};
use manyshake_http::{Method, Response};
use manyshake_net::{ConnectionInfo, Context, ListenerId, Settings, TlsInfo};
use manyshake_tls::{Group, Negotiated, Suite, Transport};
use manyshake_web::{Explanation, HttpConnection, HttpServer, SiteRef};
use request::{Header, Url};
use std::io::Write;
use std::net::IpAddr;
use std::rc::Rc;

#[derive(Args)]
pub struct ExplainFlags {
    /// What is asked for, as in https://example.com/a?b; tcp://HOST:PORT for a TCP site
    #[arg(value_parser = request::url)]
    url: Url,
    /// The request's method
    #[arg(long, short = 'X', default_value = "GET")]
    method: Method,
    /// A header, as in 'Cookie: a=b'; repeatable
    #[arg(long, short = 'H', value_name = "LINE", value_parser = request::header)]
    header: Vec<Header>,
    /// The address that the request comes from
    #[arg(long, value_name = "ADDR", default_value = "192.0.2.1")]
    client: IpAddr,
    #[command(flatten, next_help_heading = "The configuration, as for `serve`")]
    serve: ServeFlags,
}

type Steps = Vec<(&'static str, String)>;

pub fn explain(flags: ExplainFlags) -> Result<()> {
    let config = super::configure(flags.serve.clone())?;
    let loaded = super::load(&config)?;
    let mut explainer = Explainer {
        flags: &flags,
        config: &config,
        loaded: &loaded,
        steps: Steps::new(),
    };
    explainer.run()?;
    let out = &mut std::io::stdout().lock();
    for (kind, text) in explainer.steps {
        // A header's value may be a secret from the environment.
        let text = match kind {
            "header" | "param" => config.source.conceal(text),
            _ => text,
        };
        writeln!(out, "{kind:8} {text}")?;
    }
    Ok(())
}

struct Explainer<'a> {
    flags: &'a ExplainFlags,
    config: &'a Config,
    loaded: &'a Loaded,
    steps: Steps,
}

impl Explainer<'_> {
    fn run(&mut self) -> Result<()> {
        let (server, name) = (&*self.loaded.server, self.flags.url.server_name());
        let position = self.choose_listener(name.as_deref())?;
        let (listener, id) = (
            &self.config.listeners[position],
            server.listeners.ids[position],
        );
        if listener.kind == ListenerKind::PlainHttp {
            return self.run_http(self.connection(id, listener.address.port(), None), 0);
        }
        let name = name.filter(|_| listener.kind != ListenerKind::PlainTcp);
        let Some(site) = server.sites_of(id).answering(name.as_deref()) else {
            let why = "no site has this name, so `refuse_unknown_names` fails the handshake";
            self.steps.push(("answer", why.into()));
            return Ok(());
        };
        let Service::Relay {
            upstream, access, ..
        } = &server.services[site]
        else {
            let info = self.connection(id, listener.address.port(), Some(usual_handshake(name)));
            return self.run_http(info, site);
        };
        self.note_site(site, id, name.as_deref());
        let client = self.flags.client.to_canonical();
        let rules = access.iter().flat_map(|access| access.explain(client));
        self.steps.extend(rules.map(|line| ("rule", line)));
        self.steps.push(("backend", upstream.to_string()));
        let answer = match self.config.sites[site].get_ref().tls {
            _ if access.as_ref().is_some_and(|it| !it.allows(client)) => {
                "the connection is refused"
            }
            TlsMode::Passthrough => "up to the backend, which gets the bytes undecrypted",
            _ => "up to the backend, which gets the bytes unread",
        };
        self.steps.push(("answer", answer.into()));
        Ok(())
    }

    /// A port may have been mapped on its way here, so one that nothing has is no error.
    fn choose_listener(&mut self, name: Option<&str>) -> Result<usize> {
        let (url, server) = (&self.flags.url, &self.loaded.server);
        let all = || self.config.listeners.iter().enumerate();
        let fitting = all().filter(|(_, listener)| url.kinds.contains(&listener.kind));
        let best = fitting.min_by_key(|&(position, listener)| {
            let sites = server.sites_of(server.listeners.ids[position]);
            let is_named = match name {
                Some(name) => sites.find(name).is_some(),
                None => url.has_address(listener.address.ip()),
            };
            (listener.address.port() != url.port, !is_named)
        });
        let on_port = all().find(|(_, listener)| listener.address.port() == url.port);
        let (position, listener) = match (best, on_port) {
            (Some(best), _) if on_port.is_none() || best.1.address.port() == url.port => best,
            (_, Some((_, other))) => bail!("{} speaks {}", other.address, other.kind.name()),
            _ => bail!("no listener speaks {}", url.kinds[0].name()),
        };
        let mut line = format!("{} ({})", listener.address, listener.kind.name());
        if on_port.is_none() {
            line += &format!(", since nothing listens on port {}", url.port);
        }
        self.steps.push(("listen", line));
        Ok(position)
    }

    /// `site` is that of the handshake.
    fn run_http(&mut self, info: ConnectionInfo, site: usize) -> Result<()> {
        let (flags, snapshot) = (self.flags, &*self.loaded.server);
        let request = flags.url.request(flags.method.clone(), &flags.header);
        let runtime = crate::event_loop::runtime()?;
        let _inside = runtime.enter();
        let (server, listener) = (self.http_server(snapshot), info.listener);
        let generation = snapshot.generation;
        let connection = HttpConnection::new(&server, SiteRef { generation, site }, info);
        if let Some(site) = connection.site_of(&request) {
            self.note_site(site, listener, Some(request.host_name()));
        }
        let Explanation {
            steps,
            refusal,
            response,
        } = runtime.block_on(connection.explain(request));
        self.steps.extend(steps);
        let own = response.as_ref().map(describe);
        let otherwise = own.unwrap_or_else(|| "up to the backend".into());
        match &refusal {
            Some(refusal) => {
                self.steps.push(("answer", describe(refusal)));
                self.steps
                    .push(("", format!("if the rules let it in: {otherwise}")));
            }
            None => self.steps.push(("answer", otherwise)),
        }
        Ok(())
    }

    fn http_server(&self, snapshot: &Snapshot) -> HttpServer {
        let context = Rc::new(Context::new(Default::default(), Settings::default()));
        let server = HttpServer::new(context, Rc::default(), snapshot.http.clone());
        let listeners = snapshot.listeners.ids.iter().zip(&self.config.listeners);
        let secure = listeners.filter(|(_, listener)| listener.kind == ListenerKind::Tls);
        server.set_https_ports(secure.map(|(id, listener)| (*id, listener.address.port())));
        server
    }

    fn connection(&self, listener: ListenerId, port: u16, tls: Option<TlsInfo>) -> ConnectionInfo {
        ConnectionInfo {
            transport: Transport::Tcp,
            source: self.flags.client.to_canonical(),
            source_port: 49152,
            listener,
            port,
            destination: None,
            tls,
            log: None,
        }
    }

    fn note_site(&mut self, site: usize, listener: ListenerId, name: Option<&str>) {
        let (source, server) = (&self.config.source, &self.loaded.server);
        let names = self.loaded.summaries[site].names.iter();
        let mut words: Vec<_> = names.map(ToString::to_string).collect();
        if name.is_none_or(|name| server.sites_of(listener).find(name).is_none()) {
            words.push("(default)".into());
        }
        let span = self.config.sites[site].span();
        words.extend((!span.is_empty()).then(|| format!("on {}", source.line_name(&span))));
        self.steps.push(("site", words.join(" ")));
        if server.sites.is_guarded(site) {
            let line = "client_ca: asks for a certificate in the handshake, before all else";
            self.steps.push(("rule", line.into()));
        }
    }
}

/// That of a current client without a certificate.
fn usual_handshake(server_name: Option<String>) -> TlsInfo {
    let suite = Suite::ALL[0];
    TlsInfo {
        server_name: server_name.map(Into::into),
        schemes: Default::default(),
        negotiated: Negotiated {
            version: suite.version(),
            resumed: false,
            alpn: Some(b"http/1.1".into()),
            suite,
            group: Some(Group::ALL[0]),
            client: None,
        },
        may_use_quic: false,
    }
}

fn describe(response: &Response) -> String {
    let mut line = response.status.to_string();
    if let Some(location) = response.fields.get("location") {
        line += &format!(" to {}", String::from_utf8_lossy(location));
    }
    if let Some(cause) = response.cause {
        line += &format!(" ({}: {})", cause.name(), cause.meaning());
    }
    line
}
