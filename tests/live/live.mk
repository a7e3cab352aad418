# A real model server behind the gateway. Needs micromamba, and huggingface.co for the model.

LLAMA_SERVER := .tools/llama/bin/llama-server
LIVE_MODEL := .tools/smollm2.gguf

.PHONY: test-live

test-live: $(VENV)/.has-test $(LLAMA_SERVER) $(LIVE_MODEL)
	$(PYTHON) -m pytest -m live -rP --show-capture=stdout tests/live

$(LLAMA_SERVER):
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/llama -c conda-forge 'llama.cpp=9222=cpu*'

$(LIVE_MODEL): tests/live/convert_model.py | install
	$(PYTHON) -m venv --clear .tools/convert
	.tools/convert/bin/pip install --quiet \
	  gguf==0.19.0 huggingface-hub==2.8.0 numpy==2.4.6 safetensors==0.8.0
	.tools/convert/bin/python $< $@.part
	mv $@.part $@
