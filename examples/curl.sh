#!/bin/sh
# Search, fetch the first result, and chat with the gateway's tools. Needs curl and jq.
set -eu

post() {
  path=$1
  shift
  curl --silent --show-error --fail-with-body "${TOOLWEIR_URL:-http://127.0.0.1:8000}$path" \
    -H "Authorization: Bearer $TOOLWEIR_KEY" -d @- "$@"
}

found=$(jq -n --arg q "$1" '{query: $q}' | post /v1/tools/search) || { echo "$found" >&2; exit 1; }
printf %s "$found" | jq -r '.results[] | "\(.url): \(.snippet)"'

for url in $(printf %s "$found" | jq -r '.results[0].url // empty'); do
  jq -n --arg url "$url" '{url: $url, max_chars: 500}' | post /v1/tools/fetch |
    jq -r '.content // .error.message'
done

jq -n --arg q "$1" '{model: "codai", messages: [{role: "user", content: $q}]}' |
  post /v1/chat/completions -H 'x-codai-server-tools: 1' |
  jq -r '.choices[0].message.content // .error.message'
