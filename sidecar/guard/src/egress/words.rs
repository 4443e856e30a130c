//! Words too ordinary to show that a phrase was copied from a result.

use std::collections::HashSet;
use std::sync::LazyLock;

const WORDS: &str = "\
    a about access account action active add added admin after again against alert all allow allowed already also an \
    and any api app application approved are as asset at author auto available back backup bad base base64 based be \
    been before best between blocked body both branch build built business but by cache call can cancelled case \
    center change changed changes check class clean client closed cloud cluster code com command commit company \
    complete completed config connection content control could count create created critical current customer data \
    database date day default degraded delete deleted denied deploy description desk detail dev development did \
    direct directory disabled disk do docs does done down draft each east edit email empty enabled end engineering \
    entry environment error event every example external fail failed failure false feature field file files finance \
    first fix follow for form found free from full function gateway general get go good group has have he head \
    health healthy help her high his home host hour how http https i id if in incident index info information \
    initial input internal into investigating io is issue it item its job js json just key known language last \
    latest level light like limit line link list live load local lock log login long low machine mail main \
    maintenance major make management manager manual master match max md me medium member memory merge message \
    method min minor missing mode model modified more most must my name need net network new next no node non none \
    normal north not note nothing now null number object of off office offline ok old on one online only open \
    operations option or order org other our out output over owner page partial pass passed password path pay \
    payment pending per phone plan platform please point policy port post posted primary priority private process \
    prod product production profile progress project public pull push py query queue rate read readme ready real \
    record region release remote remove removed report request required resolved resource response result results \
    return review risk role root rs rule run running sales same scheduled search secondary security see self send \
    sent server service session set setting sha256 sha512 shared she short should sign since site size so software \
    some source south src staged staging standard start started state status step stop stopped storage store string \
    success successful successfully support sync system table tag task team term test testing text than that the \
    their them then there these they third this ticket time title to today too tool top total track tree true try ts \
    two txt type under unit unknown until up update updated url us use used user valid value version view virtual \
    wait waiting want warning was we web week well were west what when where which while who why will with without \
    work working would write www yaml year yes yet you your zone";

/// Products, and the words of commit messages, which come capitalised and in pairs as people's names do.
const TRADE: &str = "\
    actions amazon android angular ansible apache apple avoid aws azure boot bump chrome compose django docker \
    dockerfile drop elastic enable express firefox flask git github gitlab golang google gradle grafana handle helm \
    hibernate implement java javascript jenkins jira kafka kotlin kubernetes laravel linux maven microsoft migrate \
    mongodb move mysql native nginx oracle pin playwright postgres postgresql prometheus python rails react redis \
    refactor rename replace revert ruby rust slack spring sql sqlite stripe studio swift switch tailwind terraform \
    typescript ubuntu unassigned upgrade visual vite vue windows";

/// Sites that everybody uses, and whose subdomains are not handed out to customers.
const SITES: &str = "apache github gitlab golang google k8s kubernetes letsencrypt microsoft mozilla opentelemetry stackoverflow w3 wikipedia";

static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| WORDS.split(' ').chain(TRADE.split(' ')).collect());

pub fn is_public_site(text: &str) -> bool {
    let mut labels = text.rsplit('.');
    let (ending, site) = (labels.next().unwrap_or_default(), labels.next().unwrap_or_default());
    let is_shared = matches!(ending, "com" | "org") || ending == "io" && !site.starts_with("git");
    is_shared && SITES.split(' ').any(|it| it == site) && !text.contains(['@', '/', ' '])
}

pub fn is_common(word: &str) -> bool {
    COMMON.contains(word) || COMMON.contains(word.to_ascii_lowercase().as_str())
}
