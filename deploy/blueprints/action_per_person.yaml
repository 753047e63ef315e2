blueprint:
  name: speakerd, an action for each person
  description: Runs a person's own action whenever they have spoken in a room. Link each speaker to their person first.
  domain: automation
  input:
    speech:
      name: The room's Speech event
      selector:
        entity:
          filter: {domain: event, integration: mqtt}
    person_1:
      name: Person 1
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_1:
      name: What to do for person 1
      default: []
      selector:
        action:
    person_2:
      name: Person 2
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_2:
      name: What to do for person 2
      default: []
      selector:
        action:
    person_3:
      name: Person 3
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_3:
      name: What to do for person 3
      default: []
      selector:
        action:
    person_4:
      name: Person 4
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_4:
      name: What to do for person 4
      default: []
      selector:
        action:
    anyone_else:
      name: What to do for anyone else
      description: A guest, or speech that was too short to tell.
      default: []
      selector:
        action:
mode: queued
triggers:
  - trigger: state
    entity_id: !input speech
    not_from: unavailable
    not_to: [unavailable, unknown]
variables:
  person_1: !input person_1
  person_2: !input person_2
  person_3: !input person_3
  person_4: !input person_4
  person: "{{ trigger.to_state.attributes.get('person') }}"
actions:
  - choose:
      - conditions: "{{ person is not none and person == person_1 }}"
        sequence: !input action_1
      - conditions: "{{ person is not none and person == person_2 }}"
        sequence: !input action_2
      - conditions: "{{ person is not none and person == person_3 }}"
        sequence: !input action_3
      - conditions: "{{ person is not none and person == person_4 }}"
        sequence: !input action_4
    default: !input anyone_else
