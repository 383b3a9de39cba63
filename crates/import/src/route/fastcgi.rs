//! `fastcgi_pass`, and which scripts a route may run.

use super::script::with_query;
use super::{Kind, Outcome, Query, Result, Run, headers, proxy};
use crate::addresses::AddressRules;
use crate::condition::{Condition, implies, is_possible};
use crate::directives::lists;
use crate::document::{Settings, Value};
use crate::scope::Scope;
use crate::syntax::Directive;
use crate::text::Text;
use crate::upstream::Backends;

/// A path that names a script.
const SCRIPT: &str = r"(?i)\.php(?:/|$)";

/// manyshake works these out itself.
const OWN_PARAMETERS: &str = "DOCUMENT_ROOT GATEWAY_INTERFACE HTTP_PROXY PATH_TRANSLATED REDIRECT_STATUS \
    REMOTE_USER SCRIPT_FILENAME SERVER_ADDR SERVER_SOFTWARE";

/// And these, unless they have another value than in nginx's `fastcgi_params`.
const USUAL_PARAMETERS: &str = "CONTENT_LENGTH CONTENT_TYPE DOCUMENT_URI HTTPS PATH_INFO QUERY_STRING \
    REMOTE_ADDR REMOTE_PORT REQUEST_METHOD REQUEST_SCHEME REQUEST_URI SCRIPT_NAME SERVER_NAME SERVER_PORT \
    SERVER_PROTOCOL";

impl<'a> Run<'_, 'a> {
    pub(super) fn fastcgi(
        &mut self,
        scope: &Scope<'a>,
        pass: &'a Directive,
        tries: Option<&'a Directive>,
    ) -> Result<Outcome> {
        let address = self.expand(pass.arg(0), scope)?;
        let address = address
            .as_literal()
            .ok_or_else(|| pass.problem("a backend's address cannot depend on the request"))?;
        let mut settings =
            Backends::new(self.server.context, scope, "fastcgi", address, pass)?.settings;
        let folder = self.folder(scope)?;
        let (remote, fixed) = self.script_file(scope, &mut settings)?;
        let path = fixed
            .clone()
            .or(folder.as_ref().map(|it| it.path.clone()))
            .unwrap_or(self.request.uri.clone());
        let root = folder.map(|it| it.root).or(remote.clone());
        let root = root.ok_or_else(|| pass.problem("`fastcgi_pass` needs a `root` beside it"))?;
        if let Some(remote) = remote.filter(|it| *it != root) {
            settings.set("fastcgi.root", remote);
        }
        settings = settings.and("root", root).and("strip_prefix", false);
        if fixed.is_none() && !self.path_matches(SCRIPT, pass)? {
            self.notes
                .missing(pass.problem("paths that name no .php file get 404 here"));
            return Ok(Outcome::reply(404));
        }
        // No file has such a path, but we would take a part of it for a script.
        if tries.is_some_and(|it| it.args == ["$uri", "=404"])
            && self.path_matches(r"(?i)\.php/", pass)?
        {
            return Ok(Outcome::reply(404));
        }
        let query = &self.request.query;
        if path.is("uri") && *query == Query::default() {
            settings.set("fallback", self.missing_script(scope, tries)?);
        } else if path.head().contains(".php") {
            let target = match *query == Query::default() {
                true => path,
                false => with_query(&path, &query.text())
                    .join(&if query.text().is_empty() { "?" } else { "" }.into()),
            };
            settings.set("try_files", Value::List(Vec::new()));
            settings.set("fallback", self.checked(target, pass)?);
        } else {
            settings.set("try_files", Value::list([self.checked(path, pass)?]));
            settings.set("fallback", false);
            if *query != Query::default() {
                return Err(pass
                    .problem("a route cannot change both the script and its query")
                    .into());
            }
        }
        self.check_backend(scope, "fastcgi")?;
        self.server.trust.check_passed_on(scope, pass)?;
        self.parameters(scope, &mut settings)?;
        headers::hide(scope, "fastcgi", &mut settings);
        proxy::timeouts(scope, "fastcgi", &mut settings)?;
        // Always written, so that a site's own setting cannot be inherited by mistake.
        settings.set("buffer", !scope.is_off("fastcgi_request_buffering"));
        Ok(Outcome::new(Kind::FastCgi, settings))
    }

    /// From `SCRIPT_FILENAME`: the backend's folder if it is spelt out, and the script if there is just one.
    fn script_file(
        &mut self,
        scope: &Scope<'a>,
        settings: &mut Settings,
    ) -> Result<(Option<String>, Option<Text>)> {
        let lines = scope.list(&["fastcgi_param"]);
        let Some(line) = lines.iter().rfind(|it| it.arg(0) == "SCRIPT_FILENAME") else {
            return Ok((None, None));
        };
        let file = self.expand(
            &line
                .arg(1)
                .replace("/$fastcgi_script_name", "$fastcgi_script_name"),
            scope,
        )?;
        let after = |root| file.strip_prefix(&Text::variable(root));
        if after("realpath_root").is_some() {
            settings.set("fastcgi.resolve_root", true);
        }
        let folder = file.strip_suffix("fastcgi_script_name");
        let folder = folder.as_ref().and_then(Text::as_literal);
        let rest = after("realpath_root").or(after("document_root"));
        Ok(match (rest, folder, file.as_literal()) {
            _ if file.is("request_filename") => (None, None),
            (Some(rest), ..) if rest.is("fastcgi_script_name") => (None, None),
            (Some(rest), ..) if rest.as_literal().is_some_and(|it| it.ends_with(".php")) => {
                (None, Some(rest))
            }
            (None, Some(folder), _) => (Some(folder.into()), None),
            (None, None, Some(file)) if file.ends_with(".php") => {
                let root = self
                    .folder(scope)?
                    .map(|it| it.root)
                    .filter(|it| file.starts_with(&format!("{it}/")));
                let length = root.map_or(file.rfind('/').unwrap_or_default(), |it| it.len());
                (Some(file[..length].into()), Some(file[length..].into()))
            }
            _ => {
                let text = "SCRIPT_FILENAME must be one .php file, or end in $fastcgi_script_name";
                return Err(line.problem(text).into());
            }
        })
    }

    /// The `fallback` for a script that does not exist.
    fn missing_script(&mut self, scope: &Scope<'a>, tries: Option<&Directive>) -> Result<Value> {
        let Some((tries, last)) = tries
            .and_then(|it| Some((it, it.args.last()?)))
            .filter(|it| it.1 != "=404")
        else {
            return Ok(false.into());
        };
        let (path, query) = super::script::split_target(&self.expand(last, scope)?);
        let found = path
            .as_literal()
            .and_then(|it| self.server.locations.at(it));
        if found.is_some_and(|it| std::ptr::eq(it.scope.own(), scope.own()))
            && query.is_none_or(|it| it == Query::default())
        {
            return Ok(path.into());
        }
        self.notes
            .missing(tries.problem("a script that does not exist gets 404 here"));
        Ok(false.into())
    }

    fn parameters(&mut self, scope: &Scope<'a>, settings: &mut Settings) -> Result<()> {
        // WordPress goes by this name to offer permalinks.
        settings.set("fastcgi.params.SERVER_SOFTWARE", Text::from("nginx"));
        for line in scope.list(&["fastcgi_param"]) {
            let (name, written) = (line.arg(0), line.arg(1));
            let needs_user =
                name == "REMOTE_USER" && (self.rules.has_password() || written != "$remote_user");
            if lists(OWN_PARAMETERS, name) && !needs_user {
                continue;
            }
            let value = self.expand(written, scope)?;
            let is_usual = written.eq_ignore_ascii_case(&format!("${name}"))
                || ["$scheme", "$args"].contains(&written)
                || value.unknown().is_some_and(|it| it.starts_with("fastcgi_"));
            // Even then nginx holds back the client's header of that name.
            let is_left_out =
                value.is_empty() && line.has("if_not_empty") && !name.starts_with("HTTP_");
            if !(is_left_out || is_usual && lists(USUAL_PARAMETERS, name)) {
                settings.set_in("fastcgi.params", name, self.checked(value, line)?);
            }
        }
        Ok(())
    }

    /// Lets a route for files run the scripts that nginx's `index` would lead to, and no others.
    pub(super) fn index_scripts(
        &mut self,
        scope: &Scope<'a>,
        has_folders: bool,
        outcome: &mut Outcome,
        at: &Directive,
    ) -> Result<()> {
        let has_index = has_folders
            && self.request.uri.is("uri")
            && scope
                .list(&["index"])
                .iter()
                .any(|line| line.has("index.php"));
        let first = format!("{}index.php", self.folder_prefix());
        let mut target = outcome.settings.get("fallback").cloned();
        if has_index
            && matches!(outcome.kind, Kind::Files(_))
            && let Some(mut scripts) = self.probe(&first, at)?
            && scripts.settings.get("root") == outcome.settings.get("root")
        {
            let fallback = std::mem::replace(&mut target, scripts.settings.remove("fallback"));
            scripts
                .settings
                .set("fallback", fallback.unwrap_or(false.into()));
            *outcome =
                self.before_backend(std::mem::replace(outcome, Outcome::closed()), scripts, at)?;
        }
        if outcome.kind != Kind::FastCgi {
            return Ok(());
        } else if has_index && self.runs_every_index(scope) {
            // With PATH_INFO, a path could name a script that nginx would not have run for it.
            if self.path_matches(SCRIPT, at)? {
                outcome
                    .settings
                    .set("fastcgi.scripts", Value::List(Vec::new()));
            }
            return Ok(());
        }
        let runs_first = has_index
            && matches!(&target, Some(Value::Template(it)) if it.split_query().0 == first.as_str().into());
        outcome
            .settings
            .set("fastcgi.scripts", Value::list(runs_first.then_some(first)));
        Ok(())
    }

    /// Whether each `index.php` here is either run as it is, or refused by a rule.
    fn runs_every_index(&self, scope: &Scope<'a>) -> bool {
        let indexes = [Condition::path(
            self.patterns
                .starting(&self.folder_prefix(), r"(?:.*/)?index\.php$"),
        )];
        for (_, candidate) in &self.server.locations.candidates {
            if !is_possible(&indexes, &candidate.conditions) {
                continue;
            }
            let (there, own) = (&candidate.scope, candidate.scope.own());
            let steps: Vec<_> = own
                .children()
                .iter()
                .filter(|it| lists("if return rewrite", &it.name))
                .collect();
            let is_refused = match steps[..] {
                [] => AddressRules::new(there).is_ok_and(|it| it.is_closed()),
                [only] => only.name == "return" && (only.args == ["403"] || only.args == ["404"]),
                _ => false,
            };
            let pass = own.all("fastcgi_pass").next();
            let is_run = pass.is_some()
                && steps.is_empty()
                && there.value("root") == scope.value("root")
                && there.get("alias").is_none();
            if !is_refused && !is_run {
                let text = "this location may rewrite a folder's index.php, so that runs only if the path names it";
                pass.into_iter()
                    .for_each(|pass| self.notes.differs(pass.problem(text)));
                return false;
            } else if candidate.conditions.iter().all(|it| implies(&indexes, it)) {
                break;
            }
        }
        true
    }
}
