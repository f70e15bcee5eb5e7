"""Which column of a results table holds what, from headers in English, German, French or Spanish."""

import re
from collections.abc import Mapping, Sequence

from maldiscope.errors import InputError
from maldiscope.results.names import fold, known_drug
from maldiscope.results.values import Method

# Each role's headers, the most telling first.
_HEADERS = {
    "sample": """sample, sample id, sample number, sample no, sample nr, sample name, lab number, lab no, lab nr,
        lab id, laboratory number, specimen number, specimen id, specimen no, spec_num, accession,
        accession number, accession no, analyte id, Labornummer, Labornr, Probennummer, Probennr, Proben-ID,
        Probe, Auftragsnummer, Auftragsnr, Tagesnummer, échantillon, numéro d'échantillon, n° échantillon,
        no échantillon, n° d'échantillon, numéro de prélèvement, n° prélèvement, numéro de laboratoire,
        n° de prélèvement, numéro de demande, n° de demande, n° demande, n° de dossier, n° dossier,
        numéro de dossier, muestra, número de muestra, nº muestra, nº de muestra, n° de muestra, n° muestra,
        id muestra, número de laboratorio, code, identifier, isolate id, order number, id""",
    "patient": """patient, patient id, patient number, patient no, patient nr, identification number, mrn, pid,
        Patientennummer, Patientennr, Patienten-ID, Pat-ID, Pat-Nr, ipp, id patient, numéro de patient,
        numéro patient, n° patient, identifiant patient, paciente, id paciente, número de paciente,
        nº paciente, nhc, historia clínica""",
    "case": """case, case id, case number, case no, encounter, Fall, Fallnummer, Fallnr, Fall-ID, séjour,
        numéro de séjour, episodio, caso""",
    "date": """date, specimen date, spec_date, sample date, sampling date, collection date, date of collection,
        date collected, collected, collected at, acquisition date, received, date received, Datum,
        Entnahmedatum, Abnahmedatum, Probendatum, Eingangsdatum, Eingang, date de prélèvement, date prélèvement,
        date du prélèvement, date de réception, fecha, fecha de muestra, fecha de la muestra, fecha de toma,
        fecha de recogida, fecha de recepción""",
    "tested_at": """tested at, tested, test date, date tested, result date, reported at, report date, ast date,
        Testdatum, Befunddatum, date du test, date du résultat, date de résultat, date de validation,
        fecha de resultado,
        fecha del resultado, fecha de informe""",
    "species": """species, organism, organism name, microorganism, pathogen, bacterium, bacteria, Spezies,
        Erreger, Keim, Organismus, Art, espèce, germe, organisme, bactérie, especie, microorganismo, organismo,
        germen""",
    "isolate": """isolate, isolate number, isolate no, isolate nr, Isolat, Isolatnummer, Isolatnr, Keimnummer,
        numéro d'isolat, souche, aislado, aislamiento, número de aislamiento""",
    "drug": """drug, drug name, antibiotic, antibiotic name, antimicrobial, antimicrobial agent, agent,
        Antibiotikum, Wirkstoff, Substanz, antibiotique, antibiótico, antimicrobiano, fármaco""",
    "result": """result, interpretation, sir, ris, rsi, category, susceptibility, ast result, Ergebnis, Resultat,
        interpr, interp, Bewertung, Befund, résultat, interprétation, catégorie, resultado,
        interpretación, categoría""",
    "mic": "mic, mic mg/l, mic µg/ml, mic value, MHK, MHK mg/l, CMI, CMI mg/l, CIM",
    "zone": "zone, zone mm, zone diameter, disk, disk mm, disc, Hemmhof, Hemmhof mm, diamètre, halo, diámetro",
    "method": "method, test method, Methode, méthode, método",
    "site": "site, hospital, Standort, Krankenhaus, hôpital, centre, centro",
}
# Columns of a few set values that cohorts are filtered by. Any other is kept only when the user asks.
_KEPT_HEADERS = {
    "specimen": """specimen, specimen type, spec_type, sample type, material, Probenart, Probenmaterial,
        type de prélèvement, nature du prélèvement, prélèvement, tipo de muestra""",
    "workstation": "workstation, Arbeitsplatz, paillasse",
    "ward": "ward, Station, service, servicio",
    "laboratory": "laboratory, Labor, laboratoire, laboratorio",
}
ROLES = tuple(_HEADERS)
_FOLDED = {
    role: [fold(name) for name in names.split(",")] for role, names in (_HEADERS | _KEPT_HEADERS).items()
}
_PERSONAL = re.compile(
    r".*(name|apellido|initial|birth|geburt|naissance|nacimiento|address|adresse|direccion|phone|telefon|email"
    r"|insur|versicher|securitesociale|socialsecurity|comment|kommentar|bemerkung|remark|remarque|observacion"
    r"|comentario|freetext).*|(pre)?nom(?!in|en).*|dob|ddn|nee?le|geb(dat(um)?)?|ssn|nss|dni|notes?"
)
# What a header with "name" in it may be the name of.
_NO_PERSON = re.compile(
    r"organism|species|espece|especie|erreger|keim|germe|drug|antibio|antimicrob|sample|specimen|probe|material"
    r"|ward|station|service|site|hospital|method|instrument|project"
)
_WHONET = re.compile(r"([A-Za-z]{3})_[A-Z]([DME])[\d._/]*")
_METHODS: dict[str, Method] = {
    **dict.fromkeys(("mic", "mhk", "cmi", "cim", "etest", "gradient", "microdilution", "bmd"), "mic"),
    **dict.fromkeys(("disk", "disc", "zone", "diskdiffusion", "discdiffusion", "hemmhof", "mm"), "disk"),
}


def find_roles(header: Sequence[str], named: Mapping[str, str]) -> dict[str, int]:
    """The column of each role and of each usual kept column. `named` gives headers by role, and wins."""
    folded = [fold(title) for title in header]
    roles = {role: folded.index(fold(title)) for role, title in named.items() if fold(title) in folded}
    for role, names in _FOLDED.items():
        free = (folded.index(name) for name in names if name in folded)
        if (
            role not in roles
            and (column := next((i for i in free if i not in roles.values()), None)) is not None
        ):
            roles[role] = column
    for stand_in in ("isolate", "specimen"):
        if "sample" not in roles and stand_in in roles and folded[roles[stand_in]] == stand_in:
            roles["sample"] = roles.pop(stand_in)
    return roles


def check_named(named: Mapping[str, str], keep: Sequence[str]) -> None:
    """Refuse a role that does not exist, and a wish to keep what identifies people."""
    for role in named:
        if role not in _FOLDED:
            raise InputError(f"There is no column role '{role}'. Choose from: {', '.join(_FOLDED)}.")
    for title in (*keep, *(title for role, title in named.items() if role != "patient")):
        if is_personal(title) and title not in (named.get("sample"), named.get("drug")):
            raise InputError(
                f"The column '{title}' cannot be kept: names, birth dates and free text are never stored."
            )


def is_personal(title: str) -> bool:
    """Whether a header is that of a name, a birth date, an address or free text."""
    text = fold(title)
    return bool(_PERSONAL.fullmatch(re.sub("name|^nom", "", text) if _NO_PERSON.search(text) else text))


def is_subheading(title: str) -> bool:
    """Whether a title says what kind of result stands under a drug, such as MIC or SIR."""
    return bool(method_of(title)) or fold(title) in _FOLDED["result"]


def method_of(text: str) -> Method | None:
    """The method that a word such as MIC, Etest or disk names."""
    return _METHODS.get(fold(text))


def drug_of(title: str) -> tuple[str | None, Method | None]:
    """The listed drug that a header or cell names, and its method: `CIP_ED5`, `Oxacillin MIC`, `Oxacillin.1`."""
    if drug := known_drug(re.sub(r"\.\d$", "", title)):
        return drug, None
    if found := _WHONET.fullmatch(title):
        return known_drug(found[1]) or found[1], "disk" if found[2] == "D" else "mic"
    words = re.findall(r"[^\W_]+", re.sub(r"(?i)mg/l|[µμu]g/ml", "", title))
    for word, rest in ((words[0], words[1:]), (words[-1], words[:-1])) if len(words) > 1 else ():
        if is_subheading(word) and (drug := known_drug(" ".join(rest))):
            return drug, method_of(word)
    return None, None
