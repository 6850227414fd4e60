prompt: [AGENTS.md]
skill: [skills/*/SKILL.md, skills/*/**]
subagent: [agents/*.toml]
