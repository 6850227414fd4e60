prompt: [AGENTS.md]
skill: [skills/**]
subagent: [agents/*.toml]
