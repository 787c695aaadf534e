//! The hidden module that holds a block's bodies, kernels and sites. Nothing in it is generic.

use super::body::Body;
use super::text::{Form, joined, rust_type};
use crate::check::Entry;
use crate::ir::{Function, FunctionId, Graph, Site, Type};
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

pub(super) struct Module<'g> {
    graph: &'g Graph,
    /// The functions that stay calls.
    callees: &'g [(FunctionId, Function)],
    /// `#[inline]` for a library, whose functions then make machine code only where they are used.
    attribute: &'static str,
    kernels: HashMap<String, usize>,
    sites: HashMap<String, usize>,
    items: String,
}

impl<'g> Module<'g> {
    pub fn new(graph: &'g Graph, callees: &'g [(FunctionId, Function)], is_library: bool) -> Self {
        let attribute = if is_library { "#[inline]" } else { "" };
        let mut module = Self {
            graph,
            callees,
            attribute,
            kernels: HashMap::new(),
            sites: HashMap::new(),
            items: String::new(),
        };
        for (id, function) in callees {
            module.function(&format!("f{}", id.0), function, None);
        }
        module
    }

    /// The name of a constant for this site.
    pub fn site(&mut self, site: &Site) -> String {
        let (value, next) = (site_value(site), self.sites.len());
        format!("S{}", self.sites.entry(value).or_insert(next))
    }

    /// The name of the kernel with this body, which takes that type of `tile`. Equal kernels are written once.
    pub fn kernel(&mut self, tile: &str, body: String) -> String {
        let next = self.kernels.len();
        let id = *self.kernels.entry(body).or_insert_with_key(|body| {
            let _ = writeln!(
                self.items,
                "{} fn k{next}(tile: &mut rt::{tile}<'_>) {{ {body} }}",
                self.attribute
            );
            next
        });
        format!("k{id}")
    }

    /// The types of a callee's parameters and results.
    pub fn callee(&self, id: FunctionId) -> (Vec<Type>, Vec<Type>) {
        let (_, function) =
            self.callees.iter().find(|(other, _)| *other == id).expect("every callee is planned");
        let types = |values: &[_]| values.iter().map(|&value| self.graph.type_of(value)).collect();
        (types(&function.body.parameters), types(&function.body.results))
    }

    /// Writes a function, and returns the types of its results.
    pub fn function(
        &mut self,
        name: &str,
        function: &Function,
        entry: Option<&Entry>,
    ) -> Vec<Type> {
        let (graph, region) = (self.graph, &function.body);
        let mut body = Body::new(graph, self);
        let mut parameters =
            joined(function.sizes.iter().map(|symbol| format!("s{}: i64", symbol.id)));
        for &parameter in &region.parameters {
            let (name, ty) = (body.name(parameter), graph.type_of(parameter));
            let is_small = matches!(Form::of(&ty), Form::Small(_));
            let _ = write!(
                parameters,
                "{name}: {}{},",
                if is_small { "&" } else { "" },
                rust_type(&ty)
            );
            if is_small {
                body.referenced.insert(parameter);
            }
        }
        if let Some(entry) = entry {
            body.read_only.extend(&region.parameters);
            function.lent_parameters().iter().for_each(|lent| _ = body.read_only.remove(lent));
            body.returned.extend(&region.results[..entry.returned]);
            body.trace_returned(region);
        }
        let types: Vec<_> = region.results.iter().map(|&result| graph.type_of(result)).collect();
        let results = body.region(region, &BTreeSet::new(), &types);
        let (code, result) = (body.code, joined(types.iter().map(rust_type)));
        // Around so little work, moving the arguments and results would take as long again.
        let is_tiny = !code.contains("rt::Out") && code.matches("rt::vectorized").count() == 1;
        let attribute = if is_tiny && entry.is_some() { "#[inline]" } else { self.attribute };
        // An error that shared its bytes with small results would have them copied piece by piece.
        let error = if code.contains('?') { "rt::Error" } else { "::core::convert::Infallible" };
        let _ = writeln!(
            self.items,
            "{attribute} pub(super) fn {name}<'a>({parameters}) -> ::core::result::Result<({result}), {error}> {{ let m = rt::Math::BASELINE; {code} Ok(({results})) }}",
        );
        types
    }

    pub fn finish(mut self) -> String {
        let mut sites: Vec<_> = self.sites.iter().collect();
        sites.sort_by_key(|(_, id)| **id);
        let used: std::collections::HashSet<_> = self
            .items
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| word.starts_with('S'))
            .collect();
        let constants = sites.into_iter().filter(|(_, id)| used.contains(&*format!("S{id}")));
        let constants: String =
            constants.map(|(value, id)| format!("const S{id}: &rt::Site = &{value};")).collect();
        self.items += &constants;
        self.items
    }
}

pub(super) fn site_value(Site { operation, file, line, .. }: &Site) -> String {
    format!("rt::Site {{ operation: {operation:?}, file: {file:?}, line: {line} }}")
}
