"""What a query is after, by rules. The first rule that matches wins.

The rules see folded text, so one spelling covers Romanian with, without and with the old
diacritics. They go from narrow subjects to broad forms of question: "what is the euro exchange
rate" is about currency before it is a "what is".
"""

import re

from toolweir.fetch.words import fold
from toolweir.search.query import Intent


def _any(words: str) -> str:
    """One of some comma-separated patterns, as whole words. `*` stands for any ending."""
    patterns = (" ".join(word.split()).replace("*", r"\w*") for word in words.split(","))
    return rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)"


def _all(*patterns: str) -> str:
    return "^" + "".join(f"(?=.*{pattern})" for pattern in patterns)


_MONEY = _any(
    """euros?, eur, usd, gbp, chf, ron, huf, jpy, mdl, pln, cad, aud, bgn, cny, inr, sek, nok, czk,
    lei, leul?, leului, dolar*, dollars?, pounds?, sterlin*, lir[ae], franc[is]?, francul, yen*,
    forint*, zlot*, leva, yuan*, rupees?, pesos?, rubl*"""
)
_PRICE = _any(
    """pret*, cat costa, cat (?:e|este|face|ajunge), costa, costul?, tarif(?:e|ul|ele)?, ieftin*,
    scump*, prices?, pricing, priced, costs?, how much (?:is|are|for), cheap*, expensive"""
)
_FUEL = _any(
    """benzin(?:a|ei)?, motorin*, carburant*, combustibil*, gpl, lpg, petrol, diesel, gasoline,
    gas, fuel, unleaded"""
)
_PLACE = _any(
    """farmaci*, restaurant*, cafene*, pizzeri*, spital*, bancomat*, benzinari*, hotel*, cazare,
    pensiun*, magazin(?:e|ul)?, supermarket*, mall, parcar[ei], sala de, frizeri*, stomatolog*,
    dentist*, veterinar*, service auto, spalatori*, vulcanizare, cofetari*, brutari*, teras[ae],
    muze*, cinema*, clinic[ais]?, stati[ei], pharmac(?:y|ies), cafes?, coffee shops?, bars, pubs?,
    hospitals?, atms?, stations?, stores?, shops?, parking, gyms?, barber*, baker(?:y|ies), vets?,
    museums?, hostels?, pizza, sushi, playgrounds?"""
)
_CITY = _any(
    """bucuresti*, bucharest, cluj*, timisoara, iasi, brasov*, constanta, sibiu, oradea, craiova,
    galati, ploiesti, arad, pitesti, bacau, suceava, mures, chisinau, sector(?:ul)? [1-6], london,
    paris, berlin, new york, nyc, chicago, boston, seattle, san francisco"""
)
_TECHNOLOGY = _any(
    r"""python\d?, javascript, typescript, js, node(?:js)?, react, vue, angular, svelte, nextjs,
    java, kotlin, golang, rust, php, ruby, rails, c\+\+, c#, dotnet, swiftui, bash, powershell,
    sql*, mysql, postgres*, mongodb, redis, html, css, flexbox, dom, json, yaml, regex*, git,
    github, docker*, kubernetes, kubectl, k8s, terraform, ansible, nginx, linux, ubuntu, aws, npm,
    pip, django, flask, fastapi, pandas, numpy, pytorch, tensorflow, asyncio, pytest,
    laravel, spring boot, tailwind, webpack, vite, graphql, api, sdk, cli, http, cors, oauth,
    jwt, ssh, ssl, curl, grep, sed, awk, vim, vscode, gcc, cmake, gradle, maven, cargo, conda,
    venv, systemd, cron*, jquery, flutter, vba, matplotlib, selenium, kafka, localhost, debug*,
    linked list, binary (?:tree|search), hash ?map, recursi(?:on|ve|va|vitate), arrays?,
    dataframes?, async, mutex, unit tests?, for loop, programming, programare (?:in|web)"""
)
_IDENTIFIER = r"\w\(\)|\w::\w|[a-z]_[a-z]|\w\.prototype\b| --[a-z]"
_DOMAIN = r"(?:^|\s)(?:https?://|www\.|[\w.-]+\.(?:com|org|ro|gov|edu|io|eu|uk|dev)(?:/|\s|$))"

_RULES: tuple[tuple[Intent, str], ...] = (
    (
        "academic",
        _any(
            r"""arxiv, pubmed, doi, 10\.\d+/\S+, preprints?, meta-? ?anal*, peer.reviewed, et al,
            (?:systematic|literature) review, (?:clinical|controlled|randomi[sz]ed) trials?, rct,
            (?:research|scientific|academic|scholarly|survey|recent|original) (?:papers?|articles?),
            (?:papers?|study|studies|research|thesis|evidence) (?:on|about|into|of), cohort,
            (?<!past )(?<!exam )papers, paper$, study$, studies$, dissertation,
            (?:articol|lucrar|studi|revist|publicati|cercetar)* (?:stiintific|clinic|academic)*,
            (?:studi[ui]|cercetar[ei])* (?:despre|privind|asupra|recent*), ^studiu (?!de caz)\w+,
            teza de doctorat, lucrare de (?:licenta|disertatie)"""
        ),
    ),
    (
        "definition",
        _any(
            r"""^define, definition, meaning, what (?:does|do) .+ (?:mean|stand for), synonyms?,
            antonyms?, etymology, pronunciation, how (?:to|do you) (?:spell|pronounce), dictionary$,
            (?:another|other) words? for, opposite of, alt cuvant pentru, opusul,
            ce (?:inseamna|semnifica), definiti[ae], sinonim*, antonim*, dex, dexonline, sensul,
            semnificati*, etimologi*, cum se scrie, plural(?:ul)?, conjugare*"""
        ),
    ),
    (
        "docs",
        _any(
            """docs, documentation, documentati[ae], (?:api|language|cli) reference, man page, mdn,
            changelog, release notes, rfc ?[0-9]+"""
        )
        + "|"
        + _all(
            f"(?:{_TECHNOLOGY}|{_IDENTIFIER})",
            _any(
                """reference, referinta, manual*, spec, specificati*, syntax, sintaxa, parameters,
                parametri*, options, optiuni*, official, oficial*, guide, ghid*, getting started,
                property, attribute, directive"""
            ),
        ),
    ),
    ("site", _DOMAIN),
    (
        "code",
        _any(
            r"""\w+(?:error|exception), traceback, stack ?(?:trace|overflow), segfault,
            segmentation fault, undefined, null pointer, compil(?:e|er|are), cod sursa"""
        )
        + f"|{_IDENTIFIER}",
    ),
    (
        "site",
        _any(
            """official (?:web ?site|site|page), home ?page, website$, log ?in$, sign ?in$,
            (?:site|pagina)(?:-?ul)? oficial*, site-ul, (?:autentificare|logare)(?: cont)?,
            contul meu, ^(?:youtube|facebook|gmail|instagram|wikipedia|reddit|netflix|emag|olx)$"""
        ),
    ),
    (
        "news",
        _any("news, headlines, breaking, stiri*, stirea, ultima ora, noutati*"),
    ),
    (
        "inflation",
        _any(
            """inflati*, deflati*, cpi, hicp, ipc, iapc, consumer prices?, preturilor de consum,
            cost of living (?:rise|increase|index), (?:crester|crescut)* preturi(?:le|lor)(?! la),
            price (?:growth|index)"""
        ),
    ),
    (
        "local_poi",
        _any(
            """near me, nearby, nearest, closest, open now, langa mine, aproape de mine,
            in apropiere, ce[al] mai apropiat*, din zona, deschis* acum"""
        ),
    ),
    (
        "fuel",
        _all(_FUEL, f"(?:{_PRICE}|{_any('litr*, liter, gallon, azi, today, pompa, pump')})")
        + "|"
        + _any("motorina, carburanti, benzina"),
    ),
    (
        "currency",
        _any(
            """exchange rates?, currency, forex, curs(?:ul)? (?:valutar|bnr|de schimb|bce), valut*,
            (?:ecb|bnr) (?:reference )?rates?"""
        )
        + f"|{_MONEY}.*{_MONEY}|"
        + _all(_MONEY, _any("curs*, cotati*, rates?, convert*, schimb*, bnr, azi, today, worth"))
        + rf"|(?:cat (?:e|este|costa|face)|how much is) (?:un |o |the |a |\d+ )?{_MONEY}\W*$",
    ),
    (
        "weather",
        _any(
            """weather, vremea, vreme, meteo, prognoza, ploua, ploaie, ploi, ninge, ninsoare,
            ninsori, canicula, viscol, cate grade, cod (?:galben|portocaliu|rosu), umbrella,
            (?:will it|is it|going to) (?:be )?(?:rain|snow|sunny|cold|hot|warm|windy)*,
            how (?:hot|cold|warm) is it, uv index"""
        )
        + "|"
        + _all(
            _any("forecast, temperatur*, rain, snow, wind, humidity, frig, cald, vant*"),
            "(?:{}|{})".format(
                _CITY,
                _any(
                    """today, tomorrow, tonight, now, week*, days?, hourly, outside, azi, maine,
                    acum, afara, diseara, noapte*, saptamana"""
                ),
            ),
        ),
    ),
    (
        "education",
        _any(
            r"""bac, bacalaureat*, evaluare* national*, admitere*, subiecte*, barem*, clasa a \w+,
            clasa \d+, lecti[aei]*, exercitii (?:rezolvate|de|cu), probleme rezolvate, rezumat*,
            eseu*, comentariu literar, caracterizare*, referat*, fis[ae] de lucru, manual*,
            programa scolara, meditatii, curs(?:uri)?, invat*, titularizare, teorem*, ecuati*,
            lessons?, worksheets?, homework, exams?, gcse, a.level, sat, ielts, toefl, syllabus,
            curriculum, courses?, textbooks?, lectures?, practice (?:problems|questions|tests?),
            grade \d+, \d+th grade, learn, study guide, quiz, flashcards, theorem, equations?,
            for (?:students|kids), calculus, algebra, fractions, scholarships?, essay"""
        ),
    ),
    (
        "local",
        _any(
            """primari*, prefectur*, consiliul (?:local|judetean), anaf, ghise*, impozit*, buletin*,
            carte de identitate, pasapo*, cazier*, permis(?:ul)?, inmatricul*, rovinieta,
            acte necesare,
            certificat de, casa de (?:pensii|asigurari), cnas, alocati*, mersul trenurilor, cfr,
            stb, metrou*, autobuz*, tramvai*, troleibuz*, transport public, trafic*, evenimente,
            (?:oprire|intrerupere|avarie)* (?:de )?(?:apa|curent|gaz)*, apa calda, gunoi*,
            city (?:hall|council), council, dmv, passport, permits?, driv* licen[cs]e, property tax,
            (?:bus|train|tram|metro|subway) (?:schedule|timetable|times|routes?|map)s?,
            public transport*, road closures?, traffic, (?:power|water) outages?,
            (?:trash|garbage|bin|recycling) (?:collection|pickup), events (?:in|this),
            things to do"""
        ),
    ),
    (
        "price",
        _any(
            """pret*, cat costa, costa, tarif(?:e|ul|ele)?, ieftin*, ofert[ae], reducer[ei],
            cumpar*, de vanzare, promoti*, prices?, pricing, costs?, how much (?:is|are|for),
            cheap*,
            deals?, discounts?, buy, for sale, on sale, (?:under|sub) .?[0-9]+"""
        ),
    ),
    ("code", _TECHNOLOGY),
    (
        "local_poi",
        _all(
            _PLACE,
            "(?:{}|{})".format(
                _CITY,
                _any(
                    """in, near, around, downtown, open, hours, address, langa, aproape, din,
            zona, centru*,
                    non.?stop, deschis*, program*, adresa"""
                ),
            ),
        ),
    ),
    (
        "news",
        _any(
            """latest, yesterday, today, tonight, last night, this week, announce*, elections?,
            polls?, what happened, who won, live updates?, ultimele, azi, astazi, ieri, aseara,
            ce s-a intamplat, alegeri*, sondaj*, demisi*, protest*, cutremur*, earthquake, scor,
            cine a castigat, guvern*"""
        ),
    ),
    (
        "encyclopedic",
        _any(
            r"""^who (?:is|was|were|\w+ed|wrote|built|made), ^when (?:was|did|were), ^where is,
            ^what (?:is|are|was|were|caused) (?!the best|a good)\w+, ^how many,
            ^how (?:tall|old|big|far|deep), history, biography, capital of, population, wiki*,
            facts, empire, dynasty, battle of, world war, revolution, (?:tall|larg|long|deep)est,
            ^cine (?:a|au|e|este|era), ^cand (?:a|s-a|au), ^ce (?:este|e|sunt|a fost), in ce an,
            unde se afla, ^cati, istori[ae], biografi*, capitala, populati*, imperiul, batalia,
            razboi*, revolutia, unirea, domni[at]*, ce[al] mai (?:inalt|lung|mare|adanc)*"""
        ),
    ),
)
_COMPILED = [(intent, re.compile(pattern)) for intent, pattern in _RULES]


def intent_of(text: str) -> Intent:
    folded = " ".join(fold(text).split()).rstrip("?!. ")
    return next((intent for intent, rule in _COMPILED if rule.search(folded)), "general")
