#!/bin/sh
# Installs the agent programs that the presets are tested against, as FOLDER/bin/NAME.
# No install script of theirs runs, and nothing in FOLDER refers to a path outside it or /usr,
# so it can be mounted in a sandbox. Kimi Code needs Node.js 22.19 and Harbor Python 3.12, or later:
# conda-forge's with micromamba, else those on PATH, which must then be under /usr.
set -eu
folder=${1:?usage: install-agents.sh FOLDER}
mkdir -p "$folder/bin"
cd "$folder"

npm install --ignore-scripts --no-audit --no-fund --prefix . \
    @openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5
arch=$(node -p process.arch)
ln -sf ../node_modules/@openai/codex/bin/codex.js bin/codex
ln -sf "../node_modules/@anthropic-ai/claude-code-linux-$arch/claude" bin/claude
ln -sf "../node_modules/opencode-linux-$arch/bin/opencode" bin/opencode

/usr/bin/python3 -m venv --without-pip python
python3 -m pip --python python/bin/python install --quiet mini-swe-agent==2.4.6
ln -sf ../python/bin/mini bin/mini

if command -v micromamba >/dev/null; then
    [ -d base ] || micromamba create -y -q -p "$PWD/base" -c conda-forge python=3.12 nodejs=22
    PATH=$PWD/base/bin:$PATH
fi

npm install --ignore-scripts --no-audit --no-fund --prefix kimi @moonshot-ai/kimi-code@2.0.2
cat > bin/kimi <<END
#!/bin/sh
exec "$(command -v node)" "$PWD/kimi/node_modules/.bin/kimi" "\$@"
END

python3 -m venv harbor
harbor/bin/pip install --quiet harbor==0.20.0
# Through a link, Python would not find its venv.
cat > bin/harbor-python <<END
#!/bin/sh
exec "$PWD/harbor/bin/python" "\$@"
END
chmod +x bin/kimi bin/harbor-python
