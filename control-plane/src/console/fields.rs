//! The fields of a query string or a form.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::body::Body;
use axum::http::request::Parts;
use picket_domain::error::{Error, Result};
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use crate::web;

/// Values by name. A field with an empty value counts as not given.
#[derive(Clone, Default)]
pub struct Fields(BTreeMap<String, Vec<String>>);

impl Fields {
    fn parse(text: &[u8]) -> Self {
        let mut fields = Self::default();
        for (name, value) in form_urlencoded::parse(text).into_owned() {
            if !value.trim().is_empty() {
                fields.0.entry(name).or_default().push(value);
            }
        }
        fields
    }

    pub fn from_query(head: &Parts) -> Self {
        Self::parse(head.uri.query().unwrap_or_default().as_bytes())
    }

    pub async fn from_body(body: Body, max_bytes: usize) -> Result<Self> {
        match axum::body::to_bytes(body, max_bytes).await {
            Ok(bytes) => Ok(Self::parse(&bytes)),
            Err(_) => Err(Error::Invalid(format!(
                "the form was cut short, or is over the limit of {} KiB",
                max_bytes >> 10
            ))),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| (name, value)))
    }

    /// Every value of a field.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.get(name).into_iter().flatten().map(String::as_str)
    }

    /// The first value of a field.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// Whether a field has this among its values, as a group of checkboxes does.
    pub fn has_value(&self, name: &str, value: &str) -> bool {
        self.all(name).any(|given| given == value)
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.get(name) else { return Ok(None) };
        match text.trim().parse() {
            Ok(value) => Ok(Some(value)),
            Err(why) => Err(Error::Invalid(format!("{name}: {why}"))),
        }
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.parsed(name)?
            .ok_or_else(|| Error::Invalid(format!("{name}: it must be given")))
    }

    /// A field's words, with commas or spaces between them.
    pub fn words<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let text = self.get(name).unwrap_or_default();
        text.split(|character: char| character == ',' || character.is_whitespace())
            .filter(|word| !word.is_empty())
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        web::from_query(&self.encoded())
    }

    pub fn without(&self, names: &[&str]) -> Self {
        let mut fields = self.clone();
        fields.0.retain(|name, _| !names.contains(&name.as_str()));
        fields
    }

    /// A copy with one field replaced. An empty value removes the field.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut fields = self.without(&[name]);
        let value = value.to_string();
        if !value.is_empty() {
            fields.0.insert(name.into(), vec![value]);
        }
        fields
    }

    /// `path`, with these fields as its query.
    pub fn to_url(&self, path: &str) -> String {
        if self.is_empty() {
            path.into()
        } else {
            format!("{path}?{}", self.encoded())
        }
    }

    fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.pairs())
            .finish()
    }
}

/// `path` with a query. Fields with empty values are left out.
pub fn url(path: &str, query: &[(&str, &str)]) -> String {
    let mut fields = Fields::default();
    for (name, value) in query {
        fields = fields.with(name, value);
    }
    fields.to_url(path)
}
