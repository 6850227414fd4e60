prompt: [CLAUDE.md]
skill: [skills/*/SKILL.md, skills/*/**]
subagent: [agents/*.md]
