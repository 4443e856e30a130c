//! Black-box tests. Each runs the real binaries on its own Postgres, and judges by what servers
//! received and what clients got. They are one program so that it is linked once.
#![cfg(test)]

mod adoption;
mod api;
mod approvals;
mod audit;
mod bad_input;
mod bridge;
mod budget;
mod callers;
mod carriers;
mod catalog;
mod changes;
mod chart;
mod cluster_objects;
mod cluster_pods;
mod collector;
mod conformance;
mod conformance_auth;
mod console;
mod console_safety;
mod credentials;
mod data;
mod deprecation;
mod disconnects;
mod doctor;
mod egress;
mod faults;
mod fleet;
mod front;
mod incident;
mod install;
mod intake;
mod lab;
mod limits;
mod manual;
mod official;
mod oidc;
mod operator_sign_in;
mod operators;
mod pods;
mod posture;
mod publishers;
mod quotas;
mod redaction;
mod releases;
mod replicas;
mod rules;
mod sandbox;
mod screening;
mod scripts;
mod shadow;
mod sign_in;
mod story;
mod telemetry;
mod trail;
mod up;
mod upstreams;

use picket_e2e::*;

use collector::{Collector, attribute};
use scripts::*;
